"""The steps of the search for prototypes that run a compiler, each on one file.

They take and return plain data, so that they can run in worker processes.
"""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi import cxx
from kernelabi.cxx import dependence, outline
from kernelabi.cxx.diagnostics import Missing
from kernelabi.cxx.host import declarations, gcc
from kernelabi.cxx.host.declarations import HostDeclarations, WantedNames, pairing_key
from kernelabi.cxx.source import Language
from kernelabi.cxx.unit import prepare
from kernelabi.dwarf.library import CType
from kernelabi.errors import Error
from kernelabi.findings import Finding, from_error
from kernelabi.nvidia import nvcc, targets
from kernelabi.project.headers import HEADERS
from typelayout.model import Layout, RecordLayout

_OF_THE_DEVICE_PASS = rf"{dependence.OF_AN_AMD_GPU}|\b__(?:HIP_DEVICE_COMPILE|AMDGCN|AMDGPU)__"
_ADVICE = "Say which of the two builds it under `compiler`, or give a compile_commands.json"
BY_ONE_COMPILER = f"NVRTC and nvcc lay it out differently, and it fits only one. {_ADVICE}"


class Job(NamedTuple):
    source: cxx.Source
    language: Language
    wanted: WantedNames
    generated: Mapping[str, str]  # the text of headers that a build would make
    macros: tuple[str, ...] = ()  # guessed `-D` options, which `source` already has


def mentioned(text: str, functions: Collection[str], types: Collection[str]) -> WantedNames:
    """Selects the functions and types that the text seems to declare."""
    words = set(re.findall(r"\w+", text))
    if words.isdisjoint(functions) and not any(pairing_key(word) in types for word in words):
        return WantedNames(())
    statements = list(outline.statements(text))
    called = {name for each in statements for name in each.functions() if name in functions}
    if called:  # An `#if` may unbalance the braces and hide the others, so ask for all.
        called = words.intersection(functions)
    defined = {pairing_key(name) for each in statements for name in each.types()}
    defined = {name for name in defined if name in types}
    return WantedNames(frozenset(called), frozenset(defined))


def answer(job: Job) -> HostDeclarations | Finding:
    """Measures one file. A CUDA file's types come from a device compiler, if one takes it."""
    job, wanted = _unambiguous(job), job.wanted
    on_device = device_types(job.source, wanted.types) if job.language == "cuda" else []
    if on_device:
        rest = set(wanted.types) - {pairing_key(each.name) for each in on_device}
        wanted = dataclasses.replace(wanted, types=rest)
    try:
        found = HostDeclarations()
        if wanted or not on_device:
            found = declarations.read(job.source, job.language, wanted, job.generated)
        if job.source.file.suffix in HEADERS:
            found = _retried_header(found, job._replace(wanted=wanted))
    except (Error, OSError) as error:
        if not on_device and not (on_device := device_types(job.source, wanted.types)):
            return from_error(error, job.source.path)
        found = HostDeclarations(obstacles=dict.fromkeys(wanted.functions or (), str(error)))
    if job.language == "cuda" and found.types and job.source.vendor == "amd":
        _measure_with_hiprtc(found, job.source)
    elif job.language == "cuda" and found.types:
        _correct_for_the_device(found, job)
    found.types += on_device
    if on_device and job.source.vendor == "nvidia":
        layouts, found.caveat = layouts_by_nvcc(job.source, [each.name for each in on_device])
        known = (each for each in on_device if each.name in layouts)
        found.types_by_nvcc = [each._replace(layout=layouts[each.name]) for each in known]
    return found


def _unambiguous(job: Job) -> Job:
    """Makes g++ split a CUDA file's `-D` options just as the device compiler does."""
    with contextlib.suppress(Error):  # The compile that follows reports it.
        return job._replace(source=cxx.unambiguous(job.source)) if job.language == "cuda" else job
    return job


def layouts_by_nvcc(source: cxx.Source, names: Sequence[str]) -> tuple[dict[str, Layout], str]:
    """Returns nvcc's layouts if they could differ from NVRTC's, or why they are unknown."""
    is_stated = source.command or source.backend != "auto" or source.written_for == "nvrtc"
    if is_stated or source.language != "cuda" or source.vendor == "amd":
        return {}, ""
    if not (cause := dependence.on_nvcc(prepare(source))):
        return {}, ""
    if not nvcc.is_usable():
        advice = nvcc.how_to_get().removesuffix(".")
        return {}, f"only NVRTC measured it, and nvcc may differ over {cause}. {advice}"
    try:
        answers = cxx.search(dataclasses.replace(source, backend="nvcc"), names)
    except Error:  # Then nvcc cannot be the file's real compiler.
        return {}, ""
    return {name: each for name, each in answers.items() if isinstance(each, Layout)}, ""


def _measure_with_hiprtc(found: HostDeclarations, source: cxx.Source) -> None:
    """Replaces g++'s layouts of a HIP file's types with the device's, or says why it cannot."""
    names = [each.name for each in found.types]
    try:
        answers = cxx.search(source, names)
    except Error as error:
        answers = dict.fromkeys(names, Missing(from_error(error).message.partition("\n")[0]))
    # g++ has none of these macros, so with them its layout could not even show a mismatch.
    is_own = dependence.macros_that_matter(prepare(source), _OF_THE_DEVICE_PASS)
    by_gcc, found.types = found.types, []
    for each in by_gcc:
        if not isinstance(answer := answers[each.name], Missing):
            found.types.append(each._replace(layout=answer))
            continue
        reason = answer.message.removesuffix(".")
        found.caveat = f"hiprtc did not measure it for {source.arch}: {reason}"
        if is_own:
            found.obstacles[pairing_key(each.name)] = found.caveat
        else:
            found.types.append(each)


def _correct_for_the_device(found: HostDeclarations, job: Job) -> None:
    """Replaces g++'s layouts with nvcc's, for the types that kernels may see differently."""
    unit, alike = prepare(job.source), found.types
    if dependence.on_the_host(unit):
        alike = []
    elif dependence.on_the_gpu(unit):
        number = targets.parse(unit.options.arch).number
        options = (*job.source.options, f"-D__CUDA_ARCH__={10 * number}")
        source, wanted = dataclasses.replace(job.source, options=options), job.wanted
        try:
            dependence.require_followable(unit)
            again = declarations.read(source, "cuda", WantedNames((), wanted.types), job.generated)
            alike = [each for each in found.types if each in again.types]
        except Error:
            alike = []
    others = {pairing_key(each.name) for each in found.types if each not in alike}
    by_nvcc = device_types(dataclasses.replace(job.source, backend="nvcc"), others)
    found.types = [*alike, *by_nvcc]
    for name in others.difference(pairing_key(each.name) for each in by_nvcc):
        found.obstacles[name] = "kernels may see another layout than g++, and nvcc gave none"


def _retried_header(found: HostDeclarations, job: Job) -> HostDeclarations:
    """Retries a header with `size_t` and the like predefined, and then as C."""
    basics = (f"--pre-include={name}" for name in ("stddef.h", "stdint.h", "stdbool.h"))
    source = dataclasses.replace(job.source, options=(*job.source.options, *basics))
    languages: list[Language] = [job.language, "c"] if job.wanted.any_linkage else [job.language]
    for language in languages:
        if any("compile" in each for each in found.obstacles.values()):
            with contextlib.suppress(Error):
                other = declarations.read(source, language, job.wanted, job.generated)
                found = max(found, other, key=lambda each: len(each.functions) + len(each.types))
    return found


def distinct(variants: Sequence[Job]) -> Sequence[Job]:
    """Drops the variants of a job whose macros do not affect the wanted declarations."""
    if len(variants) == 1:
        return variants
    kept: dict[tuple[str, ...], Job] = {}
    try:
        for job in variants:
            text = gcc.skim(_unambiguous(job).source, job.language, job.generated)[0]
            kept.setdefault(_relevant_text(text, job.wanted), job)
    except (Error, OSError):
        return variants
    return list(kept.values())


def _relevant_text(text: str, wanted: WantedNames) -> tuple[str, ...]:
    """Returns the statements that declare the wanted names, and all that they depend on."""
    declaring, asked = defaultdict(list), []
    for each in outline.statements(text):
        types = each.types()
        whole = text[each.start : each.end] if types or not each.bodies else each.text
        constants = re.findall(r"(\w+)\s*=", each.text.partition("(")[0])
        if "enum" in each.text.split():
            constants = re.findall(r"[{,]\s*(\w+)", whole)
        for name in {*types, *constants}:
            declaring[name].append(whole)
        functions = each.functions()
        is_asked = functions and (
            wanted.functions is None or any(f in wanted.functions for f in functions)
        )
        if is_asked or any(pairing_key(name) in wanted.types for name in types):
            asked.append(whole)
    for whole in asked:
        asked += [more for word in re.findall(r"\w+", whole) for more in declaring.pop(word, ())]
    return (*asked, *re.findall(r"#\s*pragma\s+pack.*", text))


def skim(job: Job) -> tuple[WantedNames, Sequence[str]]:
    """Returns what a file seems to declare after preprocessing, and its missing headers."""
    try:
        text, missing = gcc.skim(_unambiguous(job).source, job.language, job.generated)
    except (Error, OSError):  # It is reported later, if the file turns out to be needed.
        return WantedNames(()), ()
    return mentioned(text, job.wanted.functions or (), job.wanted.types), missing


def device_types(source: cxx.Source, types: Collection[str]) -> list[CType]:
    """Measures the structs with these pairing keys as kernels see them.

    nvcc can take minutes on host code, so a file without a command is given only to NVRTC.
    """
    if not types:
        return []
    try:
        unit = prepare(source)
        texts = {Path(unit.name): unit.body, **unit.includes.headers}
        names = {
            each.prefix + name: (str(file), text.count("\n", 0, text.find(name, each.start)) + 1)
            for file, text in texts.items()
            for each in outline.statements(text)
            for name in (*each.tags(), *each.aliases())
            if pairing_key(name) in types and not each.is_template
        }
        is_quick = source.path and source.backend == "auto" and not source.command
        backend = "nvrtc" if is_quick and not unit.has_names_beyond_ascii else source.backend
        answers = cxx.search(dataclasses.replace(source, backend=backend), names)
    except Error:
        return []
    return [CType(n, a, *names[n]) for n, a in answers.items() if isinstance(a, RecordLayout)]
