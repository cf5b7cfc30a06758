"""A counter-based generator, and the distributions that are drawn from it."""

from __future__ import annotations

from math import log, pi
from typing import TypeVar

from kernelabi.stdlib.language import (
    Integer,
    Struct,
    bitcast,
    cast,
    f32,
    function,
    i32,
    math,
    multiply_wide,
    u32,
    u64,
)

Word = u32  # Within `Philox`, `u32` is a method.
N = TypeVar("N", bound=Integer)
S = TypeVar("S", bound=Integer)

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
ROUNDS = 10


class Philox(Struct):
    """The generator Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).

    It encrypts a counter, so it costs nothing to start: give each thread its own `stream`.
    """

    _seed: u64
    _stream: u64
    _counter: u64  # The blocks of four words that have been made.
    _left: i32  # How many of the next three fields are still to be drawn.
    _first: Word
    _second: Word
    _third: Word

    @function
    def __init__(self, seed: S, stream: N) -> None:
        self._seed, self._stream = cast(seed, u64), cast(stream, u64)

    @function(mutates="self")
    def u32(self) -> Word:
        """32 random bits, as `curand` gives them after `curand_init(seed, stream, 0)`."""
        if self._left:
            word, self._first, self._second = self._first, self._second, self._third
            self._left -= 1
        else:
            word, self._first, self._second, self._third = _encrypt(
                self._counter, self._stream, self._seed
            )
            self._counter += 1
            self._left = 3
        return word

    @function(mutates="self")
    def uniform(self) -> f32:
        """A multiple of 2⁻²⁴ in [0, 1), from one word."""
        return f32(self.u32() >> 8) * 2**-24

    @function(mutates="self")
    def normal(self) -> f32:
        """A standard normal number, from two words by Box and Muller's method."""
        radius = math.sqrt(-2 * _log((f32(self.u32()) + 0.5) * 2**-32))
        return radius * _sin((f32(cast(self.u32(), i32)) + 0.5) * (pi * 2**-32))

    @function(mutates="self")
    def integer(self, low: N, high: N) -> N:
        """An integer from `low` to `high - 1`. Rejecting some draws keeps it unbiased."""
        assert low < high, "`integer(low, high)` needs a `low` that is less than `high`"
        last = cast(high, u64) - cast(low, u64) - 1
        while True:
            bits = u64(self.u32())
            if last >> 32:
                bits = bits << 32 | u64(self.u32())
            offset = bits & (~u64(0) >> math.clz(last | 1)) if last else last  # As wide as `last`.
            if offset <= last:
                return cast(cast(low, u64) + offset, N)


@function
def _encrypt(counter: u64, stream: u64, key: u64) -> tuple[Word, Word, Word, Word]:
    (a, b), (c, d), (k0, k1) = _halves(counter), _halves(stream), _halves(key)
    for _ in range(ROUNDS):
        a_low, a_high = _halves(multiply_wide(a, MULTIPLIERS[0]))
        c_low, c_high = _halves(multiply_wide(c, MULTIPLIERS[1]))
        a, b, c, d = c_high ^ b ^ k0, c_low, a_high ^ d ^ k1, a_low
        k0, k1 = k0 + KEY_STEPS[0], k1 + KEY_STEPS[1]
    return a, b, c, d


@function
def _halves(x: u64) -> tuple[Word, Word]:
    return Word(x), Word(x >> 32)


# Maths libraries differ in the last bit. These two use only arithmetic, which is alike everywhere.


@function
def _log(x: f32) -> f32:
    """For x in (0, 1]: split off a power of 2, and sum the series of 2 atanh for the rest."""
    exponent = (bitcast(x, i32) - bitcast(f32(0.5**0.5), i32)) >> 23
    rest = bitcast(bitcast(x, i32) - (exponent << 23), f32)
    s = (rest - 1) / (rest + 1)
    q = s * s
    return f32(exponent) * log(2) + 2 * s * (1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q / 9))))


@function
def _sin(x: f32) -> f32:
    """For x in [-π/2, π/2], by Taylor's series."""
    q, series = x * x, f32(1)
    for k in range(12, 0, -2):
        series = 1 - series * q * (1 / f32(k * (k + 1)))
    return x * series
