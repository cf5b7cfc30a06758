"""Finds and runs nvcc, which unlike NVRTC also takes host code and the host's headers.

nvcc runs its steps through a shell, so nothing that a user named goes on its command line. Folders
and macros travel in a response file for the preprocessor.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from kernelabi import watching
from kernelabi.errors import CompileError, UnsupportedError
from kernelabi.nvidia import effects, targets, toolkit
from kernelabi.nvidia.toolkit import Compilation, encoded

_NVRTC_ONLY = re.compile(r"--?(default-device|device-as-default-execution-space|device-int128)")
# Symbols with internal linkage carry a hash of the file's path, which here is a temporary one.
_PATH_HASH = re.compile(r"(?<=_)[0-9a-f]{8}(?=_9_source_cu)")
_ENTERED = re.compile(rb'\n# 1 "((?:[^"\\\n]|\\.)*)" 1\b')  # the preprocessor's mark of a new file
_HOST_PASS = re.compile(r"(?m)^#\$ (?!.* -D__CUDA_ARCH__=).* -D__NVCC__ .*")


def find() -> str | None:
    return toolkit.find_program("nvcc")


def how_to_get() -> str:
    if toolkit.major_release() == 12:
        return "CUDA 12's wheels lack nvcc, so name a toolkit in CUDA_HOME. nvcc also needs g++."
    return "nvcc needs g++, and comes with kernelabi in the wheel nvidia-cuda-nvcc."


def is_usable() -> bool:
    return bool(find() and shutil.which("g++"))


def compile_ptx(
    text: str, folder: Path, flags: Sequence[str], gcc_flags: Sequence[str], last: Sequence[str]
) -> Compilation:
    """Compiles in the working folder `folder`. The `last` folders are searched after all others."""
    search = os.pathsep.join(filter(None, [os.environ.get("CPATH"), *last]))
    with watching.scratch() as scratch:
        source, output, response = (scratch / n for n in ("source.cu", "source.ptx", "gcc.rsp"))
        source.write_bytes(encoded(text))
        response.write_bytes(encoded("\n".join(re.sub(r"\W", r"\\\g<0>", w) for w in gcc_flags)))
        arguments: list[str | Path] = [
            *("-ptx", source, "-o", output, f"-Xcompiler=@{response}"),
            *("--keep", "--keep-dir", scratch),
            *(flag for flag in flags if not _NVRTC_ONLY.fullmatch(flag)),
        ]
        status, log = _run(arguments, folder if folder.is_dir() else scratch, CPATH=search)
        if status and "Unknown option '-frandom-seed" in log:  # It came with CUDA 12.9.
            older = [flag for flag in flags if not flag.startswith("-frandom-seed")]
            if len(older) < len(flags):
                return compile_ptx(text, folder, older, gcc_flags, last)
        files = _files_read(scratch, folder)
        if status or not output.exists():
            return Compilation("", re.sub(r"(?m)^\./", lambda _: f"{folder}/", log), files)
        ptx = output.read_text(errors="replace").replace(str(scratch), "")
    return Compilation(_PATH_HASH.sub("00000000", ptx), "", files)


def host_macros(
    is_cuda: bool, flags: Iterable[str], architectures: Iterable[str]
) -> dict[str, str]:
    """Returns the macros that nvcc defines for the host's compiler, from `nvcc --dryrun`."""
    virtual = (arch.virtual for arch in map(targets.parse, architectures) if arch.is_supported)
    arguments = [
        *("--dryrun", "-c", "source.cu" if is_cuda else "source.cpp"),
        *filter(effects.SHAPES_DEVICE_CODE.fullmatch, flags),
        *(f"-gencode=arch={arch},code={arch}" for arch in virtual),
    ]
    with watching.scratch() as scratch:
        _, log = _run(arguments, scratch)
    if not (line := _HOST_PASS.search(log)):
        raise CompileError(f"nvcc did not say which macros it defines: {log.strip()}")
    return {name: value or "1" for name, value in re.findall(r" -D(\w+)=?(\S*)", line[0])}


def _run(arguments: Sequence[str | Path], folder: Path, **environment: str) -> tuple[int, str]:
    if (nvcc := find()) is None:
        raise UnsupportedError(f"nvcc was asked for, but was not found. {how_to_get()}")
    status, log = toolkit.run([nvcc, *arguments], folder, **environment)
    watching.require_finished("nvcc", status, log)
    return status, log


def _files_read(scratch: Path, folder: Path) -> list[str]:
    """Lists the headers from the line markers of the preprocessed files that nvcc kept."""
    marks = {mark for file in scratch.glob("*.ii") for mark in _ENTERED.findall(file.read_bytes())}
    names = (os.fsdecode(re.sub(rb"\\(.)", rb"\1", mark)) for mark in marks)
    return [str(folder / name) for name in names if not name.startswith("<")]
