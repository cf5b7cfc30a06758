"""Reads how each file is built from a compile_commands.json.

The commands are never run. If this machine's compilers cannot reproduce one, the reason is kept as
its `obstacle`, which stops the check of that file only.
"""

from __future__ import annotations

import functools
import itertools
import json
import platform
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from kernelabi.cxx.hip import options as hip
from kernelabi.cxx.source import Command, Language
from kernelabi.errors import CompileError
from kernelabi.findings import Failure
from kernelabi.nvidia import effects, options, targets
from kernelabi.nvidia.options import Option
from kernelabi.project.headers import DEVICE_SOURCES

_LAUNCHER = re.compile(r"(.*/)?(s?ccache|buildcache|distcc|icecc|env|time|nice|cmake)|-E|\w+=.*")
_SHAPING_VARIABLE = re.compile(r"(CPATH|C\w*_INCLUDE_PATH|NVCC_\w+)=")
_GCC = re.compile(rf"({platform.machine()}-(\w+-)?linux-gnu-)?(gcc|g\+\+|cc|c\+\+)")
_OTHER_PLATFORM = re.compile(
    rf"(clang-)?cl|.*\.exe|.*(mingw|darwin).*|(?!{platform.machine()}-)\w+-(\w+-)*(linux|none)-.*"
)
_OF_AMD = re.compile("hipcc|amdclang")
_LANGUAGES: dict[str, Language] = {
    "c": "c",
    "c++": "c++",
    "cu": "cuda",
    "cuda": "cuda",
    "hip": "cuda",
}


def load(path: Path) -> dict[Path, list[Command]]:
    """Returns the distinct commands of each file. `path` is the database or its folder."""
    file = path / "compile_commands.json" if path.is_dir() else path
    outputs: defaultdict[Path, defaultdict[Command, list[str]]] = defaultdict(
        lambda: defaultdict(list)
    )
    try:
        for entry in json.loads(file.read_text("utf-8-sig", "surrogateescape")):
            folder = (file.parent / entry["directory"]).absolute()
            source = (folder / entry["file"]).resolve()
            words = entry.get("arguments") or shlex.split(str(entry["command"]))
            command = _command(words, folder, source)
            outputs[source][command] += command.outputs
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        problem = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise Failure(f"It is not a compilation database: {problem}.", file) from None
    return {
        source: [replace(command, outputs=tuple(made)) for command, made in commands.items()]
        for source, commands in outputs.items()
    }


def _command(words: Sequence[str], folder: Path, source: Path) -> Command:
    launcher = list(itertools.takewhile(_LAUNCHER.fullmatch, words))
    program, *arguments = words[len(launcher) :] or [""]
    by_nvcc = "nvcc" in _name(program)
    command = Command(language=_language(program, source, ()), by_nvcc=by_nvcc)
    command = replace(command, is_hip=_is_hip(program, source, command.language, ()))
    try:
        if by_nvcc:
            given = options.of_nvcc(arguments, folder, is_forwarded=effects.is_forwarded)
        else:
            given = options.of_gcc(arguments, folder)
        last = dict(given)
        language = _language(program, source, [value for flag, value in given if flag == "-x"])
        is_hip = _is_hip(program, source, language, given)
        command = replace(command, language=language, is_hip=is_hip, outputs=(last.get("-o", ""),))
        # Keep the folders even if a later step fails, to tell which headers the command affects.
        command = replace(command, options=tuple(o for o in given if o.flag in options.FOLDERS))
        host = last.get("-ccbin", "gcc") if by_nvcc else program
        host = "gcc" if by_nvcc and (folder / host).is_dir() else host
        if variable := next(filter(None, map(_SHAPING_VARIABLE.match, launcher)), None):
            raise CompileError(f"it sets {variable[1]}")
        if other := next(filter(_OTHER_PLATFORM.fullmatch, map(_name, (program, host))), None):
            raise CompileError(f"it runs {other}, which builds for another platform")
        is_amds = is_hip or _OF_AMD.match(_name(program))
        architectures = _architectures(given) if language == "cuda" or by_nvcc else ()
        return replace(
            command,
            options=tuple(hip.of_hipcc(given) if is_amds else effects.followed(given, by_nvcc)),
            architectures=_amd_architectures(given) if is_hip else architectures,
            is_whole_program=not effects.is_linked_later(value for _, value in given),
            other_compiler="" if _is_our_gcc(host) else _name(host),
        )
    except CompileError as error:
        return replace(command, obstacle=str(error))


def _name(program: str) -> str:
    return PureWindowsPath(program).name  # It accepts both kinds of slash.


def _language(compiler: str, source: Path, stated: Sequence[str]) -> Language:
    if stated and (language := _LANGUAGES.get(stated[-1].removesuffix("-header"))):
        return language
    if source.suffix in (*DEVICE_SOURCES, ".cuh"):
        return "cuda"
    if "hipcc" in _name(compiler) and source.suffix != ".c":  # It takes all C++ for HIP.
        return "cuda"
    return "c" if source.suffix == ".c" and not re.search(r"\+\+|cxx", _name(compiler)) else "c++"


def _is_hip(program: str, source: Path, language: Language, given: Sequence[Option]) -> bool:
    name, stated = _name(program), dict(given).get("-x")
    if language != "cuda" or "nvcc" in name:
        return False
    return stated == "hip" if stated else "hipcc" in name or source.suffix == ".hip"


def _amd_architectures(given: Sequence[Option]) -> tuple[str, ...]:
    """Lists a HIP command's targets. Without any, hipcc builds for the machine's GPUs."""
    return tuple(dict.fromkeys(options.architectures(given))) or ("native",)


def _architectures(given: Sequence[Option]) -> tuple[str, ...]:
    """Lists a command's targets. Only the last `-arch` counts, and the default is the oldest."""
    chosen = [o for o in given if o.flag == "-arch"][-1:]
    names = options.architectures(o for o in given if o.flag == "-gencode" or o in chosen)
    meant = map(targets.meant_by, names or [targets.Architecture(targets.OLDEST).real])
    return tuple(dict.fromkeys(itertools.chain.from_iterable(meant)))


@functools.cache
def _is_our_gcc(program: str) -> bool:
    """Whether a program is this machine's gcc. An unversioned name is, unless it is clang."""
    path = Path(shutil.which(program) or program).resolve()
    ours = {Path(each).resolve() for each in map(shutil.which, ("gcc", "g++")) if each}
    return path in ours or (bool(_GCC.fullmatch(_name(program))) and "clang" not in path.name)
