"""Sums and extremes over a block. Every thread of the block must make the same call."""

from typing import Any, TypeVar

from kernelabi.stubs.accepting import Addable
from kernelabi.stubs.scalars import Number
from kernelabi.stubs.structs import Vec

_Summed = TypeVar("_Summed", bound=Addable)
_Ordered = TypeVar("_Ordered", bound=Number | Vec[Any])

def sum(value: _Summed) -> _Summed:
    """The sum of every thread's `value`."""

def min(value: _Ordered) -> _Ordered:
    """The least `value`, by element for a vector."""

def max(value: _Ordered) -> _Ordered:
    """The greatest `value`, by element for a vector."""

def inclusive_sum(value: _Summed) -> _Summed:
    """The sum over this thread and those before it."""

def exclusive_sum(value: _Summed) -> _Summed:
    """The sum over the threads before this one."""
