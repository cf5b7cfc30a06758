"""The library for kernels. It is written in the kernel language, and also runs on the host.

language                the names that the other modules are written with
blending, geometry      clamp, lerp and the like; lengths and distances
matrices, quaternions   `Mat2`, `Mat3`, `Mat4` and `Quat`
complexes               the arithmetic that the compiler calls for `c64` and `c128`
random                  `Philox`
lanes, block            sums, extremes and scans over a warp; `ka.block`
warp, loading           `ka.warp`, which like `ka.math` joins these to the compiler's own functions

An error or a fault in this code is reported at the line that called it. A `raise` in a branch that
the argument types select refuses such a call, on the host and at compile time.
"""
