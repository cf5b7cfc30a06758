"""The number types, which are numpy's own, and the bounds of a TypeVar over them."""

import numpy as np

i8 = np.int8
i16 = np.int16
i32 = np.int32
i64 = np.int64
u8 = np.uint8
u16 = np.uint16
u32 = np.uint32
u64 = np.uint64
f16 = np.float16
f32 = np.float32
f64 = np.float64
c64 = np.complex64
c128 = np.complex128

Integer = np.integer
Float = np.floating
Number = np.number


def __getattr__(name: str) -> object:
    """`bf16` loads on first use, because ml_dtypes is slow to import."""
    if name != "bf16":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import ml_dtypes

    return ml_dtypes.bfloat16
