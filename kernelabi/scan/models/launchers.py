"""Models of CuPy, PyCUDA and cuda.core, which follow a source to its kernels and their launches."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernelabi.scan.facts import Facts, KernelLaunch, KernelSource, Launcher, StringKernel
from kernelabi.scan.models.table import Invocation, function, method
from kernelabi.scan.values import (
    HOLE,
    UNKNOWN,
    Elements,
    Handle,
    LocatedString,
    Unknown,
    as_template,
    is_known,
    items_of,
    place_of,
)


@dataclass(frozen=True)
class Compiled(Handle):
    launcher: Launcher
    source: KernelSource | None


class Converted:
    """An argument of a prepared call."""


def note_text(value: object, facts: Facts) -> None:
    """Keep CUDA C++ that declares structs, since it may be compiled in a way that is not seen."""
    if isinstance(value, LocatedString) and "__global__" in value and "struct" in value:
        facts.texts.setdefault(value, value.place)


def _compiled(
    launcher: Launcher,
    text: object,
    call: Invocation,
    backend: object = "nvrtc",
    no_extern_c: object = False,
    **lists: object,
) -> Compiled:
    """`lists` are those fields of a KernelSource that hold strings."""
    strings = {name: _strings(value) for name, value in lists.items()}
    if not isinstance(text, str) or None in strings.values():
        return Compiled(launcher, None)
    source = KernelSource(launcher, str(text), place_of(text) or call.place, **strings)  # type: ignore[arg-type]
    if backend == "nvcc":
        source = dataclasses.replace(source, backend="nvcc")
    if no_extern_c:
        source = dataclasses.replace(source, no_extern_c=True)
    call.facts.sources.append(source)
    return Compiled(launcher, source)


def _strings(value: object) -> tuple[str, ...] | None:
    """Read a list of options. An unknown include folder is dropped, as the project is searched."""
    items = items_of(() if value is None else value)
    items = items and [each for each in items if not as_template(each).startswith("-I" + HOLE)]
    if items is None or not all(isinstance(item, str | Path) for item in items):
        return None
    return tuple(map(str, items))


@function("cupy.RawKernel")
def _raw_kernel(call: Invocation) -> object:
    options, backend = call.get(2, "options", ()), call.get(3, "backend")
    module = _compiled("cupy", call.get(0, "code"), call, backend, options=options)
    return _kernel(module, call.get(1, "name"))


@function("cupy.RawModule")
def _raw_module(call: Invocation) -> object:
    options, templates = call.get(None, "options", ()), call.get(None, "name_expressions", ())
    text, backend = call.get(None, "code"), call.get(None, "backend")
    return _compiled("cupy", text, call, backend, options=options, expressions=templates)


@function("pycuda.compiler.SourceModule", "pycuda.compiler.DynamicSourceModule")
def _source_module(call: Invocation) -> object:
    options, folders = call.get(2, "options", ()), call.get(None, "include_dirs", ())
    text, is_bare = call.get(0, "source"), call.get(4, "no_extern_c", False)
    return _compiled(
        "pycuda", text, call, no_extern_c=is_bare, options=options, include_dirs=folders
    )


@function("cuda.core.ProgramOptions", "cuda.core.experimental.ProgramOptions")
def _program_options(call: Invocation) -> object:
    """Turn the options into compiler flags, leaving out those that cannot affect a type."""
    flags = []
    for name, flag in (("define_macro", "-D"), ("include_path", "-I"), ("std", "-std=")):
        given = call.get(None, name, None)
        if not is_known(given):
            return UNKNOWN
        is_several = isinstance(given, list) or (isinstance(given, tuple) and flag != "-D")
        for each in (items_of(given) or ()) if is_several else filter(None, [given]):
            flags.append(flag + "=".join(map(str, each if isinstance(each, tuple) else [each])))
    return flags


@function("cuda.core.Program", "cuda.core.experimental.Program")
def _program(call: Invocation) -> object:
    text = call.get(0, "code") if call.get(1, "code_type") == "c++" else UNKNOWN
    return _compiled("cuda.core", text, call, options=call.get(2, "options", ()))


@method(Compiled, "compile")
def _compile(module: Compiled, call: Invocation) -> object:
    templates = _strings(call.get(1, "name_expressions", ()))
    if module.source is None or templates is None:
        return Compiled(module.launcher, None)
    return Compiled(module.launcher, dataclasses.replace(module.source, expressions=templates))


@method(Compiled, "get_function", "get_kernel")
def _get_function(module: Compiled, call: Invocation) -> object:
    return _kernel(module, call.get(0, "name"))


@method(Unknown, "get_function")
def _get_from_unknown(module: Unknown, call: Invocation) -> object:
    """A kernel of an unknown module cannot be compared, but its launches are still listed."""
    return _kernel(Compiled("cupy", None), call.get(0, "name"))


def _kernel(module: Compiled, name: object) -> StringKernel:
    known_name = str(name) if isinstance(name, str) else None
    return StringKernel(module.launcher, module.source, known_name)


@method(StringKernel, "__call__")
def launch(kernel: StringKernel, call: Invocation, is_certain: bool = True) -> object:
    given = items_of(call.get(2, "args")) if kernel.launcher == "cupy" else call.arguments
    return _note_launch(kernel, given, call, is_certain)


@function("cuda.core.launch", "cuda.core.experimental.launch")
def _launch_in_stream(call: Invocation) -> object:
    kernel = call[2]
    if not isinstance(kernel, StringKernel):
        kernel = StringKernel("cuda.core", None, None)
    return _note_launch(kernel, call.arguments and call.arguments[3:], call)


@function("pycuda.driver.get_version")
def _cuda_version(call: Invocation) -> object:
    """Programs keep branches for the launches of much older versions, which are dead here."""
    return (13, 0, 0)


@method(StringKernel, "prepared_call", "prepared_timed_call")
def _prepared_call(kernel: StringKernel, call: Invocation, first: int = 2) -> object:
    """The format converts the arguments, so only their number matters."""
    given = call.arguments and [Converted()] * len(call.arguments[first:])
    return _note_launch(kernel, given, call)


@method(StringKernel, "prepared_async_call")
def _prepared_async_call(kernel: StringKernel, call: Invocation) -> object:
    return _prepared_call(kernel, call, first=3)


def _note_launch(
    kernel: StringKernel, given: Sequence[object] | None, call: Invocation, is_certain: bool = True
) -> object:
    arguments = None if given is None else tuple(given)
    place = call.reported_at()
    call.facts.launches.append(KernelLaunch(kernel, arguments, place, None, is_certain))
    if arguments is None or not (kernel.source and kernel.name):
        call.scope.has_open_call = True
    return UNKNOWN


@method(StringKernel, "prepare")
def _prepare(kernel: StringKernel, call: Invocation) -> object:
    given = call.get(0, "arg_types")
    codes = str(given) if isinstance(given, str) else _format_of(items_of(given))
    call.facts.launches.append(KernelLaunch(kernel, None, call.place, codes))
    return kernel


def _format_of(types: list[object] | None) -> str | None:
    """`prepare` also takes a list of scalar types and codes, with None for a pointer."""
    if types is None or not all(isinstance(each, type | str | None) for each in types):
        return None
    return "".join(
        np.dtype(each).char if isinstance(each, type) else str(each or "P") for each in types
    )


@function("pycuda.driver.In", "pycuda.driver.Out", "pycuda.driver.InOut")
def _copied(call: Invocation) -> object:
    return Elements(array.dtype if isinstance(array := call[0], Elements) else None, True)


@function("pycuda.driver.mem_alloc", "pycuda.driver.mem_alloc_like", "pycuda.driver.to_device")
def _allocation(call: Invocation) -> object:
    return Elements(None, True)
