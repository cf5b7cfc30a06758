"""How many AMD GPUs there are, and why there are none."""

from __future__ import annotations

import os
from pathlib import Path

from kernelabi.devices.hip import library
from kernelabi.devices.hip.wrapper import runtime
from kernelabi.errors import DriverError, UnsupportedError

KERNEL_DRIVER = Path("/dev/kfd")  # through which the runtime reaches every AMD GPU

_OLDEST = (6, 0)  # It changed the structs that the binding passes.
_FILTERS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def count() -> int:
    """0 if there is no GPU to use. One that is there but cannot work is a `DriverError`."""
    try:
        loaded = library.load()
    except UnsupportedError:
        return 0
    if not runtime.start():
        return 0
    if loaded.version < _OLDEST:
        raise DriverError(
            f"ROCm is too old: {loaded.path} is HIP {release()}, and kernelabi needs 6.0. Install "
            "a newer ROCm and name it in ROCM_PATH, or set KERNELABI_DEVICE=cpu.",
            code=35,
            name="hipErrorInsufficientDriver",
        )
    return int(runtime.hipGetDeviceCount())


def release() -> str:
    """Such as "6.3"."""
    return ".".join(map(str, library.load().version))


def why_none() -> str:
    """What keeps this process from every AMD GPU, and what to do about it."""
    try:
        library.load()
    except UnsupportedError as error:
        return str(error)
    if not KERNEL_DRIVER.exists():
        return (
            f"There is no {KERNEL_DRIVER}, so the amdgpu driver is not loaded, or this container "
            f"was started without `--device {KERNEL_DRIVER} --device /dev/dri`."
        )
    if not os.access(KERNEL_DRIVER, os.R_OK | os.W_OK):
        return f"This user may not open {KERNEL_DRIVER}. Join the group `render`, and log in again."
    if given := [f"{name}={os.environ[name]}" for name in _FILTERS if name in os.environ]:
        return f"HIP shows only the GPUs that {' and '.join(given)} allows."
    return f"HIP {release()} finds none that it supports. See what rocminfo says."
