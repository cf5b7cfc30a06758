"""The functions of `math` that neither the hardware nor libdevice has, in the kernel language.

Like any arithmetic, they wrap where the result does not fit its type.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from kernelabi.lang.functions import function
from kernelabi.lang.typesystem.scalars import Float, Integer
from kernelabi.lang.vectors import by_element

if TYPE_CHECKING:  # mypy knows no operators for a TypeVar with these bounds.
    N = int
    F = float
else:
    N = TypeVar("N", bound=Integer)
    F = TypeVar("F", bound=Float)


@by_element
@function
def gcd(a: N, b: N) -> N:
    """The greatest common divisor."""
    while b:
        a, b = b, a % b
    return abs(a)


@by_element
@function
def lcm(a: N, b: N) -> N:
    """The least common multiple."""
    return abs(a // gcd(a, b) * b) if b else 0


@by_element
@function
def isqrt(n: N) -> N:
    """The square root, rounded down."""
    assert n >= 0, "isqrt takes no negative number"
    root = n // 2 + n % 2
    while root and root > n // root:
        root = (root + n // root) // 2
    return root


@by_element
@function
def factorial(n: N) -> N:
    """The product of the integers from 1 to `n`."""
    product: N = perm(n, n)
    return product


@by_element
@function
def perm(n: N, k: N) -> N:
    """The ways to choose `k` of `n` things in order."""
    assert n >= 0 and k >= 0, "factorial and perm take no negative number"
    product = 1
    while k and product:
        product, n, k = product * n, n - 1, k - 1
    return product


@by_element
@function
def comb(n: N, k: N) -> N:
    """The ways to choose `k` of `n` things in any order."""
    assert n >= 0 and k >= 0, "comb takes no negative number"
    if k > n:
        return 0
    ways, chosen = 1, k - k
    while chosen < min(k, n - k):
        common = gcd(ways, chosen + 1)  # Dividing first keeps each step below the result.
        ways = ways // common * ((n - chosen) // ((chosen + 1) // common))
        chosen += 1
    return ways


@function
def isclose(a: F, b: F, *, rel_tol: F = 1e-9, abs_tol: F = 0.0) -> bool:
    """Whether the two differ by no more than the relative or the absolute tolerance."""
    gap = abs(a - b)
    is_finite = gap - gap == 0
    return bool(a == b or (is_finite and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))
