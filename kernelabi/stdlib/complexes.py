"""The arithmetic of `c64` and `c128`. The compiler calls these for operators and for `ka.math`."""

from __future__ import annotations

from typing import TypeVar, overload

from kernelabi.stdlib.language import c64, c128, f32, f64, function, math, u64

C = TypeVar("C", c64, c128)


@function
def conjugate(z: C) -> C:
    return complex(z.real, -z.imag)


@overload
def absolute(z: c64) -> f32: ...
@overload
def absolute(z: c128) -> f64: ...
@function
def absolute(z: c64 | c128) -> f32 | f64:
    return math.hypot(z.real, z.imag)


@function
def multiply(a: C, b: C) -> C:
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@function
def divide(a: C, b: C) -> C:
    """Smith's method, which divides by the larger part of `b` instead of squaring both."""
    if b == 0:
        return complex(a.real / abs(b.real), a.imag / abs(b.real))
    if abs(b.real) < abs(b.imag):
        a, b = complex(a.imag, -a.real), complex(b.imag, -b.real)
    if max(abs(a.real), abs(a.imag), abs(b.real)) > 1e38:  # A sum of two such parts could overflow.
        a, b = a / 2, b / 2
    ratio = b.imag / b.real
    return complex(a.real + a.imag * ratio, a.imag - a.real * ratio) / (b.real + b.imag * ratio)


@function
def whole_power(z: C, exponent: int) -> C:
    """By repeated squaring, so that `z**2` is exactly `z * z`."""
    result, count = C(1), u64(abs(exponent))
    while count:
        if count & 1:
            result = z if result == 1 else result * z
        z, count = z * z, count >> 1
    return 1 / result if exponent < 0 else result


@function
def power(z: C, exponent: C) -> C:
    if exponent == 0:
        return 1
    return 0 if z == 0 and exponent.real > 0 else exp(exponent * log(z))


@function
def exp(z: C) -> C:
    if z.imag == 0:
        return complex(math.exp(z.real), z.imag)
    if z.real == -math.inf and not math.isfinite(z.imag):
        return 0
    turn = complex(math.cos(z.imag), math.sin(z.imag))
    if z.real > 80:  # The modulus alone may overflow where neither part does.
        root = math.exp(z.real / 2)
        return turn * root * root
    return turn * math.exp(z.real)


@function
def log(z: C) -> C:
    """The principal logarithm, whose imaginary part is from -π to π."""
    angle = math.atan2(z.imag, z.real)
    large, small = max(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
    if 0.5 < large < 2:  # Rounding a modulus near 1 would lose the digits of its logarithm.
        return complex(math.log1p((large - 1) * (large + 1) + small * small) / 2, angle)
    if large > 1e38:
        return complex(math.log(abs(z / 2)) + math.log(2), angle)
    if large < 1e-30:  # Its modulus may be subnormal.
        return complex(math.log(abs(z * 2.0**60)) - 60 * math.log(2), angle)
    return complex(math.log(abs(z)), angle)


@function
def sqrt(z: C) -> C:
    """The principal root. On the negative axis, the sign of the zero picks the side."""
    if z == 0 or math.isinf(z.imag):
        return complex(abs(z.imag), z.imag)
    is_large = max(abs(z.real), abs(z.imag)) > 1  # Scaling keeps the sum from either limit.
    scaled = z * 0.0625 if is_large else z * 2.0**60
    root = math.sqrt((abs(scaled.real) + abs(scaled)) / 2)
    larger = root * 4 if is_large else root * 2.0**-30
    smaller = abs(z.imag) / (2 * larger)
    if z.real >= 0:
        return complex(larger, math.copysign(smaller, z.imag))
    return complex(smaller, math.copysign(larger, z.imag))
