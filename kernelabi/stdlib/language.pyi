from collections.abc import Callable
from typing import Annotated, Final, TypeAlias, TypeVar

from kernelabi.lang.typesystem.types import AnnotationError as AnnotationError
from kernelabi.stubs import math as math
from kernelabi.stubs import warp as warp
from kernelabi.stubs.intrinsics import *  # noqa: F403
from kernelabi.stubs.scalars import *  # noqa: F403
from kernelabi.stubs.scalars import u32, u64
from kernelabi.stubs.structs import *  # noqa: F403

_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., object])

Hint: TypeAlias = Annotated[_T, "The compiler takes this for no bound."]

ALL_LANES: Final[int]

def by_element(function: _Function) -> _Function: ...
def on_host(instead: Callable[..., object]) -> Callable[[_Function], _Function]: ...
def multiply_wide(a: u32, b: u32) -> u64: ...
