"""Functions that limit and blend numbers. Each also works on the elements of vectors."""

from __future__ import annotations

from typing import TypeVar

from kernelabi.stdlib.language import Float, Number, by_element, function

N = TypeVar("N", bound=Number)
F = TypeVar("F", bound=Float)


@by_element
@function
def minimum(a: N, b: N) -> N:
    """The smaller number. Unlike `min`, and like numpy, it gives NaN if either is."""
    return b if b < a or b != b else a


@by_element
@function
def maximum(a: N, b: N) -> N:
    """The larger number. Unlike `max`, and like numpy, it gives NaN if either is."""
    return b if b > a or b != b else a


@by_element
@function
def clamp(x: N, low: N, high: N) -> N:
    """The number from `low` to `high` that is nearest to `x`. NaN stays NaN."""
    return min(max(x, low), high)


@by_element
@function
def lerp(a: F, b: F, t: F) -> F:
    """The point a fraction `t` of the way from `a` to `b`. It is exact at both ends."""
    return (1 - t) * a + t * b


@by_element
@function
def smoothstep(low: F, high: F, x: F) -> F:
    """0 up to `low`, 1 from `high` on, and a cubic between them that is level at both ends."""
    t = clamp((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


@by_element
@function
def sign(x: N) -> N:
    """-1, 0 or 1, in the type of `x`. NaN stays NaN."""
    one = type(x)(1)
    return one if x > 0 else -one if x < 0 else abs(x)
