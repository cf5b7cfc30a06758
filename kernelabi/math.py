"""Mathematics that keeps its argument's type, in kernels and on the host.

As on the device, nothing raises: a result out of range is infinite, and a bad argument gives NaN.
"""

from kernelabi.lang import math as _built_in
from kernelabi.stdlib import loading as _loading

_loading.join(
    globals(),
    _built_in,
    {
        "blending": ["clamp", "lerp", "maximum", "minimum", "sign", "smoothstep"],
        "geometry": ["distance", "length", "normalize"],
        "matrices": ["determinant", "inverse", "outer", "trace", "transpose"],
    },
)
