"""ROCm's device libraries, as LLVM bitcode: ocml has the maths, and ockl talks to the runtime.

The libraries learn the processor and their options from constants, each in a small file of its own.
"""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from kernelabi.amd import rocm
from kernelabi.target import Target

CODE_OBJECT_VERSION = 500  # LLVM's own default is 600, which ROCm 6.3 does not write yet.

_APPROXIMATED = ("sin", "cos", "exp", "exp2", "log", "log2", "log10")
_PURPOSES = {"ocml": "This kernel's maths", "ockl": "`print` or `ka.grid_sync`"}
_IEEE = ("finite_only_off", "unsafe_math_off", "daz_opt_off", "correctly_rounded_sqrt_on")


def maths_symbol(name: str, bits: int, may_approximate: bool) -> str:
    """Returns the symbol for a C function. Only some f32 functions have a fast approximation."""
    is_native = may_approximate and bits == 32 and name in _APPROXIMATED
    return f"__ocml_{'native_' * is_native}{name}_f{bits}"


def files(symbols: Collection[str], target: Target) -> list[Path]:
    """Returns what to link, in order, to define symbols such as "__ocml_sin_f32"."""
    libraries = [
        rocm.bitcode(name, f"{purpose} on {target}")
        for name, purpose in _PURPOSES.items()
        if any(symbol.startswith(f"__{name}_") for symbol in symbols)
    ]
    if not libraries:
        return []
    needed = (
        f"isa_version_{target.arch.removeprefix('gfx')}",
        f"wavefrontsize64_{'on' if target.warp_size == 64 else 'off'}",
        f"abi_version_{CODE_OBJECT_VERSION}",
    )
    constants = [rocm.bitcode(f"oclc_{name}", f"Code for {target}") for name in needed]
    options = (rocm.find_bitcode(f"oclc_{name}") for name in _IEEE)  # Not every release has each.
    return [*libraries, *constants, *filter(None, options)]
