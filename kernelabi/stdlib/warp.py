"""Exchanges within a warp. Every lane that `mask` names must make the same call."""

from kernelabi.lang import warp as _built_in
from kernelabi.stdlib import loading as _loading

ALL_LANES = _built_in.ALL_LANES

_loading.join(globals(), _built_in, {"lanes": ["max", "min", "sum"]})
