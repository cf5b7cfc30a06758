"""Parses compiler options as nvcc, NVRTC, gcc and clang write them.

The parsers give each option one canonical flag, and return the options in the order in which they
take effect. That differs from the command line: nvcc puts the contents of `-Xcompiler` before its
own macros and folders, and gcc puts the contents of `-Wp,` after its own.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi.errors import CompileError
from kernelabi.nvidia import targets

FOLDERS = ("-iquote", "-I", "-isystem", "-idirafter")  # in the order of the search
MACROS = ("-D", "-U")
DEVICE = "device"  # any other word for nvcc or NVRTC
HOST = "host"  # any other word for gcc or clang

Splitter = Callable[[str, str], Sequence[str]]  # splits a flag's value into its items

_MAX_FILE_NESTING = 8


class Option(NamedTuple):
    flag: str  # such as "-D" or "-isystem", or DEVICE or HOST
    value: str


class _Grammar:
    """One compiler's options that take a value, each with its aliases."""

    def __init__(self, aliases: Mapping[str, str], attached: str, others: str) -> None:
        self._flags = {word: word for word in others.split()}
        self._flags |= {w: flag for flag, more in aliases.items() for w in (flag, *more.split())}
        self._named = set(aliases)
        whole = "|".join(map(re.escape, self._flags))
        self._pattern = re.compile(rf"({whole})(?:[= ]|$)(.*)|({attached})(.+)", re.DOTALL)

    def read(self, words: Iterable[str], other: str) -> Iterator[Option]:
        remaining = iter(words)
        for word in remaining:
            if not (found := self._pattern.fullmatch(word)):
                yield Option(other, word)
                continue
            flag, value = self._flags[found[1] or found[3]], found[2] or found[4]
            if not value and not word.endswith("=") and not (value := next(remaining, "")):
                raise CompileError(f"The compiler option {word} needs a value")
            yield Option(flag, value) if flag in self._named else Option(other, f"{flag}={value}")


_COMMON = {
    "-D": "--define-macro",
    "-U": "--undefine-macro",
    "-iquote": "",
    "-idirafter": "--include-directory-after",
    "-imacros": "--imacros",
    "-std": "--std",
    "-o": "--output-file --output",
    "-x": "--x --language",
}
_NVCC = _Grammar(
    _COMMON
    | {
        "-I": "--include-path",
        "-isystem": "--system-include",
        "-include": "--pre-include",
        "-arch": "--gpu-architecture",
        "-gencode": "--generate-code --cuda-gpu-arch --offload-arch",
        "-Xcompiler": "--compiler-options",
        "-ccbin": "--compiler-bindir",
        "-optf": "--options-file",
    },
    attached="-[IDU]|-isystem|-iquote|-idirafter|-imacros",
    others="""-MF --dependency-output -MT --dependency-target-name -l --library -L --library-path
        -odir --output-directory -arbin --archiver-binary -cudart --cudart -cudadevrt --cudadevrt
        -ldir --libdevice-directory -target-dir --target-directory -opt-info --optimization-info
        -O --optimize -Ofc --Ofast-compile -dopt --dopt -ftemplate-depth --ftemplate-depth
        -ftemplate-backtrace-limit --ftemplate-backtrace-limit -m --machine -Xlinker
        --linker-options -Xarchive --archive-options -Xptxas --ptxas-options -Xnvlink
        --nvlink-options -Xfatbin -Xcudafe -Xcicc -t --threads -split-compile --split-compile
        -keep-dir --keep-dir -time --time -code --gpu-code -rdc --relocatable-device-code
        -maxrregcount --maxrregcount -ftz --ftz -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad
        --fmad -default-stream --default-stream -Werror --Werror -diag-error --diag-error
        -diag-suppress --diag-suppress -diag-warn --diag-warn -compress-mode --compress-mode""",
)
_GCC = _Grammar(
    _COMMON
    | {
        "-I": "--include-directory",
        "-isystem": "",
        "-include": "--include",
        "-gencode": "--cuda-gpu-arch --offload-arch --amdgpu-target",
        "-Xpreprocessor": "",
    },
    attached="-[IDUox]|-isystem|-iquote|-idirafter|-imacros|-include(?!-)",
    others="-MF -MT -MQ -MJ -l -L -Xlinker -Xassembler -Xcuda-ptxas -Xclang --param -target -mllvm",
)
_LISTS = (*FOLDERS, *MACROS, "-include")
_ITEM = re.compile(r'(?:\\.|"(?:\\.|[^"\\])*"|[^,])+', re.DOTALL)


def as_nvcc_splits(flag: str, value: str) -> list[str]:
    """Splits a value at each comma that no backslash or double quote protects."""
    if flag in (*FOLDERS, "-include", "-optf"):
        return [each.replace('"', "") for each in re.findall(r'(?:"[^"]*"|[^,])+', value)]
    return [re.sub(r"\\(.)", r"\1", item) for item in _ITEM.findall(value)]


def of_nvcc(
    words: Iterable[str],
    folder: Path,
    split: Splitter = as_nvcc_splits,
    is_forwarded: Callable[[str], object] = lambda word: False,
) -> list[Option]:
    """Parses nvcc's options for the working folder `folder`. Forwarded words go to gcc."""
    host: list[str] = []
    own: list[Option] = []
    for flag, value in _with_options_files(words, folder, 0):
        if flag == "-Xcompiler":  # nvcc joins the items with spaces, and passes them to a shell.
            host += _words(" ".join(as_nvcc_splits(flag, value)))
        elif flag == DEVICE and is_forwarded(value):
            host.append(value)
        elif flag in _LISTS:
            own += [Option(flag, item) for item in split(flag, value)]
        else:
            own.append(Option(flag, value))
    first, last = _of_gcc(host, folder)
    first = [Option(HOST, f"-std={o.value}") if o.flag == "-std" else o for o in first]
    return _located([*first, *own, *last], folder)


def of_gcc(words: Iterable[str], folder: Path) -> list[Option]:
    """Parses the options of gcc or clang, including clang's options for CUDA."""
    first, last = _of_gcc(words, folder)
    return _located([*first, *last], folder)


def architectures(options: Iterable[Option]) -> list[str]:
    """Lists the virtual architecture of each `-arch` and `-gencode`. Other words are kept."""
    names: list[str] = []
    for flag, value in options:
        if flag in ("-arch", "-gencode"):
            named = re.search(r"\barch=[\"']?(\w+)", value)
            names += [named[1]] if named else value.split(",")
    return [a.virtual if (a := targets.parse(name)).number else name for name in names]


def _of_gcc(words: Iterable[str], folder: Path) -> tuple[list[Option], list[Option]]:
    """Returns the driver's own options, and those that it hands to the preprocessor."""
    own: list[Option] = []
    handed: list[str] = []
    for flag, value in _GCC.read(_with_response_files(words, folder, 0), HOST):
        if flag == "-Xpreprocessor":
            handed.append(value)
        elif flag == HOST and value.startswith("-Wp,"):
            handed += value.split(",")[1:]
        else:
            own.append(Option(flag, value))
    return own, list(_GCC.read(handed, HOST))


def _with_options_files(words: Iterable[str], folder: Path, depth: int) -> Iterator[Option]:
    for flag, value in _NVCC.read(words, DEVICE):
        if flag == "-optf" or (flag == DEVICE and value.startswith("@")):
            for name in as_nvcc_splits("-optf", value.removeprefix("@")):
                yield from _with_options_files(_words_in(folder / name, depth), folder, depth + 1)
        else:
            yield Option(flag, value)


def _with_response_files(words: Iterable[str], folder: Path, depth: int) -> Iterator[str]:
    for word in words:
        if word.startswith("@"):
            yield from _with_response_files(_words_in(folder / word[1:], depth), folder, depth + 1)
        else:
            yield word


def _words_in(file: Path, depth: int) -> list[str]:
    if depth == _MAX_FILE_NESTING:
        raise CompileError(f"The file of options {file} includes itself")
    try:
        return _words(file.read_text("utf-8-sig", "surrogateescape"))
    except OSError as error:
        raise CompileError(f"The file of options {file} cannot be read: {error.strerror}") from None


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise CompileError(f"{error} in the compiler options {text[:200]!r}") from None


def _located(options: Sequence[Option], folder: Path) -> list[Option]:
    """Makes paths absolute. `-include` searches the working folder first, then the others."""
    whole = [Option(f, str(folder / v)) if f in FOLDERS else Option(f, v) for f, v in options]
    search = [folder, *search_order(whole)]

    def find(header: str) -> str:
        return next((str(f / header) for f in search if (f / header).is_file()), header)

    return [Option(f, find(v) if f in ("-include", "-imacros") else v) for f, v in whole]


def search_order(options: Sequence[Option]) -> list[Path]:
    """Orders include folders as gcc does, which ignores `-I` for a system folder."""
    system = {Path(value) for flag, value in options if flag in FOLDERS[2:]}
    found = ((kind, Path(value)) for kind in FOLDERS for flag, value in options if flag == kind)
    return list(dict.fromkeys(path for kind, path in found if kind != "-I" or path not in system))
