"""Runs NVIDIA's assembler, as the program `ptxas` or inside nvJitLink. Neither needs a driver.

The program sees that PTX is a whole program, and allocates registers across its calls. nvJitLink
always assembles relocatable code, whose calls keep to the calling convention and cost registers.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi import watching
from kernelabi.errors import UnsupportedError
from kernelabi.nvidia import nvcc, toolkit

_REPORTS = ("-v", "--warn-on-double-precision-use")
_DEVICE_RUNTIME = re.compile(r"\.extern\s+\.func[^;]*\b(__cudaCDP|cuda[A-Z])")
_OUT_OF_MEMORY = re.compile(r"(?i)memory allocation|out of memory")


class Output(NamedTuple):
    log: str
    cubin: bytes  # empty if the PTX was refused


def programs() -> Iterator[str]:
    """Yields the installed ptxas, and then the one beside nvcc, which may be newer."""
    if first := toolkit.find_program("ptxas"):
        yield first
    if (compiler := nvcc.find()) and (beside := Path(compiler).with_name("ptxas")).is_file():
        yield from {str(beside)} - {first}


def run(program: str, ptx: str, arch: str, options: Sequence[str]) -> Output:
    """Assembles a whole program. Raises `OSError` if ptxas cannot be started."""
    with watching.scratch() as scratch:
        (scratch / "input").write_bytes(ptx.encode(errors="replace"))
        arguments = [f"-arch={arch}", *_REPORTS, *options, "input", "-o", "cubin"]
        status, log = toolkit.run([program, *arguments], scratch)
        _require_finished(status, log)
        is_done = status == 0 and (scratch / "cubin").is_file()
        return Output(log.strip(), (scratch / "cubin").read_bytes() if is_done else b"")


def link(ptx: str, arch: str, options: Sequence[str]) -> Output:
    """Assembles relocatable code, and links it with the device runtime if it calls that."""
    try:
        from cuda.bindings import nvjitlink

        nvjitlink.version()
    except (ImportError, RuntimeError) as error:
        raise UnsupportedError("NVIDIA's assembler is not available on this platform") from error

    libraries = [_device_runtime()] if _DEVICE_RUNTIME.search(ptx) else []
    words = [f"-arch={arch}", "-no-cache", *(f"-Xptxas={o}" for o in (*_REPORTS, *options))]
    try:
        linker = nvjitlink.create(len(words), words)
    except nvjitlink.nvJitLinkError:
        return Output(f"Value '{arch}' is not defined for option 'gpu-name'", b"")

    def fetch(size: Callable[[int], int], copy: Callable[[int, bytearray], None]) -> bytes:
        copy(linker, buffer := bytearray(size(linker)))
        return bytes(buffer)

    def read(size: Callable[[int], int], copy: Callable[[int, bytearray], None]) -> str:
        return fetch(size, copy).replace(b"\0", b"").decode(errors="replace").strip()

    text = ptx.encode(errors="replace")
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "ptx")
        for library in libraries:
            nvjitlink.add_file(linker, nvjitlink.InputType.LIBRARY, library)
        nvjitlink.complete(linker)
        cubin = fetch(nvjitlink.get_linked_cubin_size, nvjitlink.get_linked_cubin)
        return Output(read(nvjitlink.get_info_log_size, nvjitlink.get_info_log), cubin)
    except nvjitlink.nvJitLinkError:
        log = read(nvjitlink.get_error_log_size, nvjitlink.get_error_log)
        _require_finished(1, log)
        return Output(log, b"")
    finally:
        nvjitlink.destroy(linker)


def _require_finished(status: int, log: str) -> None:
    if status and _OUT_OF_MEMORY.search(log):
        raise watching.machine_failure("ptxas", log)
    watching.require_finished("ptxas", status, log)


def _device_runtime() -> str:
    from cuda import pathfinder

    try:
        return str(pathfinder.find_static_lib("cudadevrt"))
    except RuntimeError:
        raise UnsupportedError(
            "This code calls CUDA's device runtime, and libcudadevrt.a was not found. "
            f"`{toolkit.install_command(flags='--upgrade')}` brings it, from CUDA 12.9 on."
        ) from None
