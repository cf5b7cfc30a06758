"""`pycuda.cumath`: numpy's functions, whose results keep the type of their argument."""

from __future__ import annotations

import numpy as np

from kernelabi.guard.standins.pycuda.gpuarray import GPUArray, _apply

_FUNCTIONS = {
    **{name: name for name in ["fabs", "ceil", "floor", "exp", "log", "log10", "sqrt"]},
    **{name + suffix: name + suffix for name in ("sin", "cos", "tan") for suffix in ("", "h")},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan")},
}


def from_numpy(module: str, name: str) -> object:
    function = getattr(np, _FUNCTIONS[name])

    def apply(array: GPUArray, out: GPUArray | None = None, stream: object = None) -> GPUArray:
        return _apply(function, array, out=out if isinstance(out, GPUArray) else None)

    return apply


def fmod(arg: GPUArray, mod: GPUArray, stream: object = None) -> GPUArray:
    return _apply(np.fmod, arg, mod)


def frexp(arg: GPUArray, stream: object = None) -> tuple[GPUArray, GPUArray]:
    return _apply(lambda x: np.frexp(x)[0], arg), _apply(lambda x: np.frexp(x)[1], arg)


def ldexp(significand: GPUArray, exponent: GPUArray, stream: object = None) -> GPUArray:
    return _apply(np.ldexp, significand, exponent.astype(np.int32), dtype=significand.dtype)


def modf(arg: GPUArray, stream: object = None) -> tuple[GPUArray, GPUArray]:
    return _apply(lambda x: np.modf(x)[0], arg), _apply(lambda x: np.modf(x)[1], arg)
