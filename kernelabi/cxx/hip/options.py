"""Adapts options for hiprtc: those of a hipcc command, and those that were meant for nvcc."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from kernelabi.cxx.options import UnitOptions
from kernelabi.nvidia import effects
from kernelabi.nvidia.options import DEVICE, HOST, Option


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


_TRANSLATED = {
    _any_of("--?use_fast_math"): ["-ffast-math", "-fgpu-flush-denormals-to-zero"],
    _any_of("--?ftz=true"): ["-fgpu-flush-denormals-to-zero"],
    _any_of("--?fmad=false"): ["-ffp-contract=off"],
}
_FOR_NVIDIA = _any_of(
    r"""--?(lineinfo|generate-line-info|default-device|ccbin=.*|device-int128|no-cache)
    --?(diag-|Xcudafe|Xcicc|Ofc|Ofast-compile|extra-device-vec|device-as-default).*"""
)
_FOR_THE_DEVICE = _any_of(
    r"""-m(no-)?(wavefrontsize64|cumode|unsafe-fp-atomics|tgsplit) -mcode-object-version=[4-6]
    -f(no-)?(gpu-flush-denormals-to-zero|gpu-approx-transcendentals|fast-math)
    -f(no-)?hip-fp32-correctly-rounded-divide-sqrt -ffp-contract=[\w-]+
    --gpu-max-threads-per-block=\d+"""
)
_INERT = _any_of(
    r"""--(rocm|hip|hip-device-lib|rocm-device-lib)-path=.* --(hip-link|genco|hip-version=.*)
    --(no-)?(offload-compress|offload-new-driver|gpu-bundle-output) --(cuda|offload)-\w+-only
    -(R|mllvm=|mamdgpu-|parallel-jobs=|-offload-jobs=|fgpu-default-stream=|fgpu-inline-).*
    -f(no-)?(hip-new-launch-api|hip-kernel-arg-name|offload-uniform-block) -Xarch_(device|host)
    -no-hip-rt --(rtlib|unwindlib)=.* --driver-mode=.*"""
)
_LINKED_LATER = _any_of("-fgpu-rdc --?(rdc|relocatable-device-code)=true")


def of_hipcc(given: Iterable[Option]) -> Iterator[Option]:
    """Yields the options of hipcc or clang that may affect types or code."""
    for option in given:
        if option.flag == HOST and _FOR_THE_DEVICE.fullmatch(option.value):
            yield Option(DEVICE, option.value)
        elif option.flag != HOST or not _INERT.fullmatch(option.value):
            yield from effects.followed([option], by_nvcc=False)


def for_hiprtc(options: UnitOptions) -> list[str]:
    """Returns a unit's flags in hiprtc's terms. Those that only tune NVIDIA's code are dropped."""
    flags = ["-std=c++17"]
    for flag in options.flags:
        is_nvidias = effects.SHAPES_DEVICE_CODE.fullmatch(flag) or _FOR_NVIDIA.fullmatch(flag)
        kept = [] if is_nvidias or _LINKED_LATER.fullmatch(flag) else [flag]
        flags += next((to for known, to in _TRANSLATED.items() if known.fullmatch(flag)), kept)
    if options.command and options.command.is_hip:  # Clang compiles both sides with these.
        flags += filter(effects.SHAPES_HOST_TYPES.fullmatch, options.host_flags)
    return flags
