"""NVIDIA's maths library, as LLVM bitcode.

Linking all of it would cost more than the rest of a compile, so each function is cut out once,
with what it calls, and cached. The library asks the compiler about its options by calling
`__nvvm_reflect`. LLVM answers with the architecture, and with 0 to all else. That is nvcc's default
for `-ftz`, but not for `-prec-sqrt` and `-prec-div`, so those are answered here.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import llvmlite.binding as llvm

from kernelabi import cache
from kernelabi.errors import UnsupportedError

_APPROXIMATED = ("sin", "cos", "tan", "exp", "log", "log2", "log10", "pow")
_IMPRECISE = "$imprecise"  # This ends the name of a copy that may approximate roots and quotients.
_PRECISION_QUESTION = re.compile(r'^(@\S+) = .* c"__CUDA_PREC_(?:SQRT|DIV)\\00"', re.MULTILINE)

_pieces: dict[str, bytes] = {}


def symbol(name: str, is_f32: bool, may_approximate: bool) -> str:
    """Return the symbol for a C function. Only some f32 functions have a fast approximation."""
    if may_approximate and is_f32:
        return f"__nv_fast_{name}f" if name in _APPROXIMATED else f"__nv_{name}f{_IMPRECISE}"
    return f"__nv_{name}{'f' * is_f32}"


@functools.cache
def stamp() -> str:
    """Return text that changes whenever the library does, for cache keys."""
    status = _path().stat()
    return f"{_path()} {status.st_size} {status.st_mtime_ns}"


def bitcodes(functions: Sequence[str], machine: llvm.TargetMachine) -> dict[str, bytes]:
    """Return a module for each function. The whole library is parsed at most once in a call."""

    @functools.cache
    def wanted() -> bytes:
        names = [function.removesuffix(_IMPRECISE) for function in functions]
        return _cut(_path().read_bytes(), names, machine)

    def piece(function: str) -> bytes:
        if function not in _pieces:
            key = cache.key("libdevice", f"LLVM {llvm.llvm_version_info}", stamp(), function)
            _pieces[function] = cache.cached(key, lambda: _piece(wanted(), function, machine))
        return _pieces[function]

    return {function: piece(function) for function in functions}


def _piece(bitcode: bytes, function: str, machine: llvm.TargetMachine) -> bytes:
    name = function.removesuffix(_IMPRECISE)
    with llvm.create_context() as context:
        with llvm.parse_bitcode(_cut(bitcode, [name], machine), context) as piece:
            piece.get_function(name).name = function
            text = str(piece)
        for question in _PRECISION_QUESTION.findall(text):
            call = rf"(tail )?call i32 @__nvvm_reflect\(.*{re.escape(question)}[ ,)].*"
            text = re.sub(call, f"add i32 0, {int(name == function)}", text)
        with llvm.parse_assembly(text, context) as piece:
            return bytes(piece.as_bitcode())


def _cut(bitcode: bytes, kept: Sequence[str], machine: llvm.TargetMachine) -> bytes:
    with llvm.create_context() as context, llvm.parse_bitcode(bitcode, context) as library:
        library.triple, library.data_layout = machine.triple, str(machine.target_data)
        for function in library.functions:
            if function.name not in kept and not function.is_declaration:
                function.linkage = "internal"
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        tuning = llvm.create_pipeline_tuning_options()
        passes.run(library, llvm.create_pass_builder(machine, tuning))
        return bytes(library.as_bitcode())


@functools.cache
def _path() -> Path:
    try:
        from cuda import pathfinder

        return Path(pathfinder.find_bitcode_lib("device"))
    except (ImportError, RuntimeError) as error:
        raise UnsupportedError(
            f"This kernel's maths needs NVIDIA's libdevice, from the nvidia-nvvm package: {error}"
        ) from None
