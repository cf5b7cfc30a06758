"""Atomic updates of one element of a slice. Each returns the value that was there before."""

from typing import Protocol, SupportsIndex, TypeAlias, TypeVar, overload, type_check_only

from kernelabi.stubs.accepting import Writable
from kernelabi.stubs.scalars import FloatLiteral, Integer, IntLiteral, Real, f64
from kernelabi.stubs.structs import MadeOf

_T = TypeVar("_T")
_Struct = TypeVar("_Struct")
_F = TypeVar("_F", bound=Real)
_I = TypeVar("_I", bound=Integer)
_Index: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | MadeOf[int]

@type_check_only
class _Update(Protocol):
    @overload
    def __call__(self, slice: Writable[_I], index: _Index, value: int) -> _I: ...
    @overload
    def __call__(self, slice: Writable[_T], index: _Index, value: _T | IntLiteral) -> _T: ...
    @overload
    def __call__(self, slice: Writable[_F], index: _Index, value: _F | FloatLiteral) -> _F: ...
    @overload
    def __call__(self, slice: Writable[f64], index: _Index, value: float) -> f64: ...
    @overload
    def __call__(self, slice: Writable[_Struct], index: _Index, value: _T, *, field: str) -> _T: ...

add: _Update
sub: _Update
min: _Update
max: _Update
and_: _Update
or_: _Update
xor: _Update
exchange: _Update

@overload
def compare_exchange(
    slice: Writable[_T], index: _Index, expected: _T | FloatLiteral, value: _T | FloatLiteral
) -> _T: ...
@overload
def compare_exchange(
    slice: Writable[_Struct], index: _Index, expected: _T, value: _T, *, field: str
) -> _T: ...
