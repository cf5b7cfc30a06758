"""Compiles the kernels in Python strings, and checks the launches that the scanner could follow.

The structs that those strings define also become available to `host_types`.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernelabi import cxx
from kernelabi.abi.signature import Signature
from kernelabi.cxx import dialects
from kernelabi.cxx.host.declarations import pairing_key
from kernelabi.cxx.unit import prepare
from kernelabi.dwarf.library import CType
from kernelabi.errors import Error
from kernelabi.findings import Finding, from_error
from kernelabi.guard import static
from kernelabi.nvidia import nvcc
from kernelabi.project.inventory import Inventory
from kernelabi.project.jobs import device_types, layouts_by_nvcc
from kernelabi.project.prototypes import NativeDeclarations, Origin
from kernelabi.runtime.modules.module import Module
from kernelabi.scan.facts import Facts, KernelLaunch, KernelSource, Launcher
from kernelabi.scan.models.launchers import Converted
from kernelabi.scan.values import Elements, Number, SourceLine
from kernelabi.target import of_vendor
from kernelabi.tools.analysis import parallel, ptxas_lints
from kernelabi.tools.audit import choices
from kernelabi.tools.reports.tally import Tally, downgraded, omission
from typelayout import Pointer


class _Request(NamedTuple):
    source: cxx.Source
    expressions: tuple[str, ...]
    kernels: Collection[str]
    types: Collection[str]
    place: SourceLine  # where the string is
    architectures: Sequence[str]  # from the settings


class _Built(NamedTuple):
    signatures: Mapping[str, Signature | str]  # A string says why a kernel has none.
    types: Sequence[CType]
    headers: Sequence[Path]
    failure: str = ""
    refusals: Sequence[Finding] = ()


def compare(
    inventory: Inventory,
    facts: Facts,
    types: Collection[str],
    natives: NativeDeclarations,
    tally: Tally,
    jobs: int | None,
) -> None:
    """Checks the launches, and adds the structs with `pairing_key` in `types` to `natives`."""
    names: dict[KernelSource, set[str]] = {source: set() for source in facts.sources}
    for launch in facts.launches:
        if launch.kernel.source and launch.kernel.name:
            names.setdefault(launch.kernel.source, set()).add(launch.kernel.name)
    whole = "\0".join(source.text for source in names)
    loose = {
        KernelSource("cupy", t, at) for t, at in facts.texts.items() if types and t not in whole
    }
    names |= {source: set() for source in loose}
    architectures = inventory.project.settings.architectures
    requests = [
        _Request(
            _source(inventory, each),
            tuple(sorted(each.expressions)),
            kernels,
            types,
            each.place,
            architectures,
        )
        for each, kernels in names.items()
    ]
    for given, request in zip(names, requests, strict=True):
        if request.source.written_for == "nvcc" and not nvcc.is_usable():
            with contextlib.suppress(Error):  # `_build` reports the error.
                if caveat := layouts_by_nvcc(request.source, ())[1]:
                    tally.omit("kernel source", caveat, given.place)
    amds = ", ".join(of_vendor("amd", architectures))
    built = dict(zip(names, parallel.run(_build, requests, jobs), strict=True))
    for source, result in built.items():
        natives.files.update(map(str, result.headers))
        if result.failure and source not in loose:
            tally.omit("kernel source", f"it does not compile: {result.failure}", source.place)
        if amds and (source not in loose or result.types):
            reason = f"it was compiled as CUDA, and not for {amds}"
            tally.omit("kernel source", reason, source.place)
        if source not in loose:
            tally.findings += result.refusals
        for each in result.types:
            if not Path(each.file or "").is_absolute():  # The type is in the string itself.
                each = each._replace(
                    file=source.place.file, line=source.place.line + (each.line or 1) - 1
                )
            origin = Origin(Path(source.place.file))
            natives.types[pairing_key(each.name)].setdefault(origin, []).append(each)

    followed = {launch.place for launch in facts.launches if _is_followed(launch)}
    launches = (each for each in facts.launches if _is_followed(each) or each.place not in followed)
    tally.findings += choices.by_place((each, _verdict(each, built, tally)) for each in launches)


def _is_followed(launch: KernelLaunch) -> bool:
    return bool(launch.kernel.source and launch.kernel.name)


def _source(inventory: Inventory, given: KernelSource) -> cxx.Source:
    if given.launcher == "pycuda":
        source = dialects.pycuda_source(
            given.text,
            given.options,
            no_extern_c=given.no_extern_c,
            include_dirs=given.include_dirs,
        )
    elif given.launcher == "cupy":
        source = dialects.cupy_source(given.text, given.options, given.backend)
    else:
        source = cxx.Source(given.text, options=given.options)
    settings = inventory.project.settings
    found = inventory.include_graph.folders_for(given.text, Path(given.place.file).parent)
    folders = (f"-I{folder}" for folder in (*settings.include_dirs, *found))
    return dataclasses.replace(source, options=(*source.options, *folders))


def _build(request: _Request) -> _Built:
    source = request.source
    signatures: dict[str, Signature | str] = {}
    try:
        headers = list(prepare(source).includes.headers)
        build = cxx.build(source, request.expressions)
    except Error as error:
        return _Built({}, (), (), from_error(error).message.partition("\n")[0])
    module = Module(build.ptx, build.source, instantiated=build.entries)
    for name in request.kernels:
        try:
            signatures[name] = module[name].signature
        except Error:
            signatures[name] = "its source has no such kernel"
    refusals = list(_refusals(request))
    return _Built(signatures, device_types(source, request.types), headers, "", refusals)


def _refusals(request: _Request) -> Iterator[Finding]:
    """Yields what ptxas refuses. With no target named, needing a newer GPU is only a note."""
    file, line = request.place.file, request.place.line
    named = of_vendor("nvidia", request.architectures)
    for arch in named or [request.source.arch] * (not request.architectures):
        try:
            ptx = cxx.build(dataclasses.replace(request.source, arch=arch), request.expressions).ptx
        except Error as error:
            reason = from_error(error).message.partition("\n")[0]
            yield omission(
                "kernel source", f"it does not compile for {arch}: {reason}", (file, line)
            )
            continue
        found = ptxas_lints.refused(ptx, "kernel source", lambda *_: (file, line))
        yield from found if request.architectures else map(downgraded, found)


def _verdict(
    launch: KernelLaunch, built: Mapping[KernelSource, _Built], tally: Tally
) -> list[Finding]:
    kernel, place = launch.kernel, launch.place
    name = kernel.name or "a kernel"
    later = "`kernelabi run` can verify the launch"
    if kernel.source is None or kernel.name is None:
        unknown = "name" if kernel.source else "source"
        return [omission(name, f"its {unknown} is made at run time, where {later}", place)]
    signature = built[kernel.source].signatures.get(name, "its source does not compile")
    if isinstance(signature, str):
        return [omission(name, signature, place)]
    if launch.format is not None:
        tally.count("launch", name, place)
        return static.check_format(signature, launch.format, *place)
    if launch.arguments is None:
        return [omission(name, f"the text does not show its arguments, but {later}", place)]

    tally.count("launch", name, place)
    pointers = {n for n, p in enumerate(signature.parameters) if isinstance(p.kind.layout, Pointer)}
    given = list(enumerate(launch.arguments))
    arguments = [_example(value, kernel.launcher, n in pointers) for n, value in given]
    found = static.check_launch(signature, kernel.launcher, arguments, *place)
    if any(arguments[n] is static.UNKNOWN and not isinstance(v, Converted) for n, v in given):
        reason = f"the text does not show the type of every argument, but {later}"
        found.append(omission(name, reason, place))
    return found


def _example(value: object, launcher: Launcher, is_for_pointer: bool) -> object:
    match value:
        case Number(type=kind):
            return static.SomeNumber(kind)
        case Elements(dtype=None):
            return static.UNKNOWN
        case Elements(dtype=np.dtype() as dtype, on_device=True):
            return static.SomeArray(dtype)
        case Elements(dtype=np.dtype() as dtype) if launcher == "cupy" and not dtype.hasobject:
            # CuPy passes a numpy array of one element by value, and refuses any other.
            may_be_address = dtype.kind in "iu" and dtype.itemsize == 8
            return np.zeros(2 if is_for_pointer and not may_be_address else 1, dtype)
    return value if isinstance(value, int | float | complex | None) else static.UNKNOWN
