"""What a user's kernels take from `kernelabi`, which this folder cannot import, and a little more.

Type checkers read `language.pyi` instead, so they hold the library to the stubs of any kernel.
"""

# ruff: noqa: F401

from kernelabi.lang import math, warp
from kernelabi.lang.cells import FixedArray
from kernelabi.lang.functions import function, on_host
from kernelabi.lang.intrinsics import (
    bitcast,
    block_dim,
    cast,
    multiply_wide,
    shared,
    syncthreads,
    thread_idx,
    warp_size,
)
from kernelabi.lang.structs import Struct
from kernelabi.lang.typesystem.scalars import (
    Float,
    Integer,
    Number,
    c64,
    c128,
    f32,
    f64,
    i32,
    u32,
    u64,
)
from kernelabi.lang.typesystem.types import AnnotationError
from kernelabi.lang.vectors import Vec, Vec2, Vec3, Vec4, by_element
from kernelabi.lang.warp import ALL_LANES


class Hint:
    """`bound=Hint[X]` is `bound=X` to a type checker, and no bound to the compiler.

    A checker reads a generic body once, so it has to be told what a TypeVar can do. The compiler
    reads it again for each type.
    """

    def __class_getitem__(cls, bound: object) -> None:
        return None
