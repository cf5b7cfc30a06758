"""Mathematics that keeps its argument's type, in kernels and on the host.

As on the device, nothing raises: a result out of range is infinite, and a bad argument gives NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from math import e, inf, nan, pi, tau
from typing import Any, TypeVar

import numpy as np

from kernelabi.lang.algorithms import comb, factorial, gcd, isclose, isqrt, lcm, perm
from kernelabi.lang.vectors import Vec, each_element

Scalar = float | np.number
Function = Callable[..., Scalar | tuple[Scalar, ...]]
Whole = TypeVar("Whole", int, np.integer)

ON_COMPLEX = "exp", "log", "sqrt"
NOT_BY_ELEMENT = "frexp", "isfinite", "isinf", "isnan", "modf"  # No vector holds their results.

__all__ = ["e", "inf", "nan", "pi", "tau"]
__all__ += ["comb", "factorial", "gcd", "isclose", "isqrt", "lcm", "perm"]

# For the docstrings of the functions that `_keeping_type` makes. Most take only `x`.
_PARAMETERS = dict.fromkeys(["copysign", "fmod", "pow", "remainder"], "x, y")
_PARAMETERS |= {"atan2": "y, x", "fma": "x, y, z", "hypot": "x, *others"}
_PARAMETERS |= {"ldexp": "x, exponent", "log": "x[, base]"}
_MEANINGS = {"fma": "`x * y + z`, rounded once.", "rsqrt": "`1 / sqrt(x)`."}
_MEANINGS |= {n: f"As `math.{n}`, but a float stays a float." for n in ("ceil", "floor", "trunc")}


def _keeping_type(name: str, compute: Function) -> Function:
    """Compute in f64, and round to the type of the first numpy float among the arguments."""

    def function(*arguments: Scalar) -> Scalar | tuple[Scalar, ...]:
        if any(isinstance(a, complex | np.complexfloating) for a in arguments):
            return _of_complex(name, *arguments)
        floats = (type(a) for a in arguments if isinstance(a, np.generic) and a.dtype.kind in "fV")
        result_type: Callable[[float], object] = next(floats, float)

        def typed(result: Scalar) -> Any:
            return result_type(result) if isinstance(result, float) else np.asarray(result).item()

        with np.errstate(all="ignore"):
            result = compute(*map(_widened, arguments))
            return tuple(map(typed, result)) if isinstance(result, tuple) else typed(result)

    function.__name__ = function.__qualname__ = name
    meaning = _MEANINGS.get(name, f"As `math.{name}`.")
    function.__doc__ = f"{name}({_PARAMETERS.get(name, 'x')})\n\n{meaning}"
    return function if name in NOT_BY_ELEMENT else each_element(function)


def _of_complex(name: str, *arguments: Any) -> Scalar:
    if name not in ON_COMPLEX or len(arguments) != 1:
        raise TypeError(f"`{name}` takes real numbers. Pass `.real` or `.imag`.")
    with np.errstate(all="ignore"):
        result: Scalar = type(arguments[0])(vars(np)[name](np.complex128(arguments[0])))
    return result


def _widened(number: Scalar) -> Scalar:
    return int(number) if isinstance(number, int | np.integer) else np.float64(number)


def _rounding(compute: Function) -> Function:
    return lambda x: x if isinstance(x, int) else compute(x)


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return nan if x <= -1 else math.copysign(inf, x)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return inf


def _fma(x: float, y: float, z: float) -> float:
    rough = np.float64(x) * y + z
    return float(Fraction(x) * Fraction(y) + Fraction(z)) if math.isfinite(rough) else rough


def _remainder(x: float, y: float) -> float:
    return nan if math.isinf(x) or y == 0 else math.remainder(x, y)


def _log(x: float, base: float | None = None) -> Scalar:
    return np.float64(np.log(float(x)) / (1 if base is None else np.log(float(base))))


_AS_IN_NUMPY = """
    acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees exp exp2 expm1 fabs fmod
    frexp isfinite isinf isnan ldexp log10 log1p log2 modf radians sin sinh sqrt tan tanh
"""
_IN_F64: dict[str, Function] = {
    **{name: vars(np)[name] for name in _AS_IN_NUMPY.split()},
    **{each.__name__: _rounding(each) for each in (np.ceil, np.floor, np.trunc)},
    **{each.__name__: each for each in (math.erf, math.erfc, math.hypot)},
    "fma": _fma,
    "gamma": _gamma,
    "lgamma": _lgamma,
    "log": _log,
    "pow": np.float_power,
    "remainder": _remainder,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
globals().update({name: _keeping_type(name, compute) for name, compute in _IN_F64.items()})
__all__ += [*_IN_F64]


@each_element
def nextafter(x: Scalar, y: Scalar) -> Scalar:
    """The next float after `x` in the direction of `y`."""
    result: np.floating = np.nextafter(x, y)
    result = type(result)(y) if x == y else result  # As in C, two zeros give the second one's sign.
    return result if isinstance(x, np.generic) or isinstance(y, np.generic) else float(result)


@each_element
def popcount(x: Whole) -> Whole:
    """The number of bits that are set, in two's complement."""
    return type(x)(_unsigned(x).bit_count())


@each_element
def clz(x: Whole) -> Whole:
    """The number of zeros above the highest bit that is set."""
    return type(x)(_bits(x) - _unsigned(x).bit_length())


def dot(a: Vec, b: Vec) -> Scalar:
    """The dot product of two vectors of one type."""
    first, *others = a * b
    return sum(others, first)


def cross(a: Vec, b: Vec) -> Vec:
    """The cross product of two `Vec3` of one type."""
    return type(a)(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


def _bits(x: int | np.integer) -> int:
    return 8 * x.itemsize if isinstance(x, np.generic) else 64


def _unsigned(x: int | np.integer) -> int:
    return x.__index__() % (1 << _bits(x))


__all__ += ["clz", "cross", "dot", "nextafter", "popcount"]
