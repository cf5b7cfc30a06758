"""Random numbers, which are the same in a kernel and on the host."""

# mypy: disable-error-code="overload-overlap"

from typing import SupportsIndex, TypeVar, overload

from kernelabi.stubs import scalars
from kernelabi.stubs.intrinsics import function
from kernelabi.stubs.structs import Struct

_I = TypeVar("_I", bound=scalars.Integer)

class Philox(Struct):
    """Philox4x32-10. Give each thread its own `stream`."""

    def __init__(self, seed: SupportsIndex, stream: SupportsIndex) -> None: ...
    @function(mutates="self")
    def u32(self) -> scalars.u32:
        """32 random bits."""

    @function(mutates="self")
    def uniform(self) -> scalars.f32:
        """A number in [0, 1)."""

    @function(mutates="self")
    def normal(self) -> scalars.f32:
        """A number from the standard normal distribution."""

    @overload
    @function(mutates="self")
    def integer(self, low: scalars.IntLiteral, high: _I) -> _I:
        """An integer from `low` up to `high`, which is left out."""

    @overload
    @function(mutates="self")
    def integer(self, low: _I, high: int | _I) -> _I: ...
