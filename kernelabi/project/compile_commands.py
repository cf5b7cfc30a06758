"""Each file's options from a build's compile_commands.json.

Only what shapes types or device code is kept. The commands themselves are never run.
"""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi.cxx.options import SHAPES_HOST_TYPES, is_supported
from kernelabi.findings import Failure

_PATHS = ("-I", "--include-path", "-isystem", "--system-include", "-iquote")
_HEADERS = ("-include", "--pre-include")
_MACROS = {"-D": "-D", "--define-macro": "-D", "-U": "-U", "--undefine-macro": "-U"}
_ARCHITECTURES = ("-arch", "--gpu-architecture", "-gencode", "--generate-code", "--cuda-gpu-arch")
_KEPT = ("-std", "--std", "-maxrregcount", "--maxrregcount", "-rdc", "--relocatable-device-code")
_FILES = ("--options-file", "-optf")
_FOR_OTHERS = ("-Xcompiler", "--compiler-options", "-Xptxas", "-Xlinker", "-o", "-MT", "-MF")
_VALUED = re.compile(
    "(-[IDU]|-isystem|-iquote|(?:{})(?==|$))=?(.*)".format(
        "|".join([*_PATHS, *_HEADERS, *_MACROS, *_ARCHITECTURES, *_KEPT, *_FILES, *_FOR_OTHERS])
    ),
    re.DOTALL,
)
_SWITCHES = re.compile(
    r"--?(use_fast_math|expt-relaxed-constexpr|(expt-)?extended-lambda|G|device-debug"
    r"|(ftz|fmad|prec-div|prec-sqrt)=(true|false))"
)
_MAX_FILE_NESTING = 8


class Command(NamedTuple):
    options: tuple[str, ...] = ()
    architectures: tuple[str, ...] = ()
    is_cuda: bool = True


def load(path: Path) -> dict[Path, Command]:
    """`path` is the database or its folder. Of two commands for a file, the first counts."""
    file = path / "compile_commands.json" if path.is_dir() else path
    commands: dict[Path, Command] = {}
    try:
        for entry in json.loads(file.read_text("utf-8-sig", "surrogateescape")):
            folder = file.parent / entry["directory"]
            source = (folder / entry["file"]).resolve()
            words = entry.get("arguments") or shlex.split(str(entry["command"]))
            is_cuda = source.suffix == ".cu" or "cu" in words or "cuda" in words  # after -x
            if source not in commands or (is_cuda and not commands[source].is_cuda):
                commands[source] = _command(words[1:], folder)._replace(is_cuda=is_cuda)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        problem = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise Failure(f"It is not a compilation database: {problem}.", file) from None
    return commands


def _command(words: Sequence[str], folder: Path) -> Command:
    options, architectures = [], []
    for flag, value in _flags(words, folder, 0):
        if flag in _PATHS:
            options += [f"-I{folder / each}" for each in value.split(",")]
        elif flag in _HEADERS:
            options += ["-include", str(folder / value) if (folder / value).is_file() else value]
        elif flag in _MACROS:
            options.append(_MACROS[flag] + value.replace("\\,", ","))
        elif flag in _ARCHITECTURES:
            architectures += re.findall(r"(?:sm|compute)_(\d+[af]?)", value)[:1]
        elif flag in _KEPT:
            options.append(f"{flag}={value.replace('gnu++', 'c++')}")
        elif flag in ("-dc", "--device-c"):
            options.append("-rdc=true")
        elif _SWITCHES.fullmatch(flag):
            options.append(flag)
        elif SHAPES_HOST_TYPES.fullmatch(flag):
            options += ["-Xcompiler", flag]
    targets = (f"sm_{number}" for number in dict.fromkeys(architectures))
    return Command(tuple(options), tuple(filter(is_supported, targets)))


def _flags(words: Sequence[str], folder: Path, depth: int) -> Iterator[tuple[str, str]]:
    """Each flag with its value, and those of the files of options that CMake likes to write."""
    remaining = iter(words)
    for word in remaining:
        valued = _VALUED.fullmatch(re.sub("^@", "-optf=", word))
        flag, value = (valued[1], valued[2] or next(remaining, "")) if valued else (word, "")
        if flag not in _FILES:
            yield flag, value
        elif depth == _MAX_FILE_NESTING:
            raise ValueError(f"{value} includes itself")
        else:
            text = (folder / value).read_text("utf-8-sig", "surrogateescape")
            yield from _flags(shlex.split(text), folder, depth + 1)
