"""Turns the driver's status codes into errors that say what probably happened."""

from __future__ import annotations

from typing import Any

from kernelabi.devices.gpu.failures import after_fork, crashed
from kernelabi.errors import DriverError
from kernelabi.nvidia import toolkit

OLDEST_DRIVER = 12000  # as `cuDriverGetVersion` counts: 1000 * major + 10 * minor

_FIRST_DRIVERS = {12: 525, 13: 580}  # the first driver release for each major release of CUDA
_PREFIX = "CUDA_ERROR_"
_REINSTALL = "Reboot, or reinstall the NVIDIA driver."
_IN_CAPTURE = (
    "While a stream is being captured, only queue work on that stream: do not synchronise, "
    "read results back, or use the default stream."
)

_CAUSES = {
    "OUT_OF_MEMORY": "The GPU is out of memory. Drop arrays that are no longer needed.",
    "NOT_INITIALIZED": (
        "CUDA could not start. If this process was forked from one that had used CUDA, "
        "start it with multiprocessing's 'spawn' method instead."
    ),
    "CALL_REQUIRES_NEWER_DRIVER": "The NVIDIA driver is too old. Update it.",
    "DEVICE_UNAVAILABLE": "Another process holds this GPU in exclusive mode; see nvidia-smi.",
    "INVALID_CONTEXT": "Another library may have reset the GPU or replaced its context.",
    "CONTEXT_IS_DESTROYED": "Another library has reset the GPU, and everything on it is lost.",
    "INVALID_HANDLE": "A stream, event or kernel has been destroyed, or is another GPU's.",
    "NO_BINARY_FOR_GPU": "The code was built for another GPU. Compile it again without arch=.",
    "UNSUPPORTED_PTX_VERSION": "The driver is older than the compiler. Update the NVIDIA driver.",
    "NOT_FOUND": "The module has no such symbol; the compiler drops what no kernel uses.",
    "LAUNCH_OUT_OF_RESOURCES": (
        "The block needs more registers than the GPU has. Launch fewer threads per block."
    ),
    "COOPERATIVE_LAUNCH_TOO_LARGE": "All blocks must fit on the GPU at once. Launch fewer.",
    "SYSTEM_NOT_READY": "A service that the GPUs need, such as Fabric Manager, is not running.",
    "SYSTEM_DRIVER_MISMATCH": f"The driver's library and its kernel module differ. {_REINSTALL}",
    "COMPAT_NOT_SUPPORTED_ON_DEVICE": (
        "This GPU cannot use the forward-compatibility driver. Take cuda-compat off the "
        "library path."
    ),
    "STREAM_CAPTURE_UNSUPPORTED": _IN_CAPTURE,
    "STREAM_CAPTURE_IMPLICIT": _IN_CAPTURE,
    "STREAM_CAPTURE_INVALIDATED": f"An earlier call spoiled the capture. {_IN_CAPTURE}",
    "STREAM_CAPTURE_UNJOINED": (
        "A second stream joined the capture. The first must wait for it before the capture ends."
    ),
    "CAPTURED_EVENT": "The event was recorded during a capture, so it marks no real work.",
    "UNKNOWN": f"The GPU may be switched off for computing, or have hung. {_REINSTALL}",
}

# These errors of a kernel destroy the context. Each has a `DeviceFault.kind` and a description.
_CRASHES = {
    "ILLEGAL_ADDRESS": ("out-of-bounds", "used an address that is not the GPU's"),
    "INVALID_ADDRESS_SPACE": ("out-of-bounds", "used an address in the wrong memory space"),
    "MISALIGNED_ADDRESS": ("misaligned", "used a misaligned address"),
    "ASSERT": ("assert", "failed an assert, which the driver has printed"),
    "HARDWARE_STACK_ERROR": ("stack-overflow", "overflowed or corrupted its stack"),
    "ILLEGAL_INSTRUCTION": ("trap", "reached a trap or an illegal instruction"),
    "INVALID_PC": ("trap", "jumped outside its code"),
    "LAUNCH_FAILED": ("trap", "reached a trap or used a bad address"),
    "LAUNCH_TIMEOUT": ("timeout", "ran for longer than the display's watchdog allows"),
}
_IF_THE_CPU_FINDS_NOTHING = (
    "a recursion may have outgrown the GPU's stack, which is 1 KB unless cuCtxSetLimit has raised "
    "it."
)


def from_status(call: str, status: Any) -> DriverError:
    """The error for a failed call. `call` is its text, and `status` is its `CUresult`."""
    headline = f"{call} failed with {status.name} ({int(status)})."
    reason = status.name.removeprefix(_PREFIX)
    if reason not in _CRASHES:
        cause = _CAUSES.get(reason) or _documentation(status)
        return DriverError(f"{headline} {cause}".strip(), code=int(status), name=status.name)
    kind, action = _CRASHES[reason]
    return crashed(headline, kind, action, _IF_THE_CPU_FINDS_NOTHING, int(status), status.name)


def forked() -> DriverError:
    return after_fork("CUDA", f"{_PREFIX}NOT_INITIALIZED")


def release(version: int) -> str:
    """Writes a result of `cuDriverGetVersion` like "12.9"."""
    return f"{version // 1000}.{version % 1000 // 10}"


def too_old(finding: str) -> DriverError:
    """The error for a driver that no supported release of CUDA can use."""
    return _needs_newer_driver(
        f"{finding}, and kernelabi needs CUDA {release(OLDEST_DRIVER)}. Install driver release "
        f"{_FIRST_DRIVERS[max(_FIRST_DRIVERS)]} or later, or set KERNELABI_DEVICE=cpu."
    )


def behind(version: int, subject: str, major: int) -> DriverError:
    """The error for a driver of an earlier major release than the code or a library."""
    newer = f"release {_FIRST_DRIVERS[major]} or later" if major in _FIRST_DRIVERS else "a new one"
    return _needs_newer_driver(
        f"it supports CUDA {release(version)}, and {subject} CUDA {major}. Install {newer}, set "
        "KERNELABI_DEVICE=cpu, or use the driver's own release of CUDA: "
        f"`{toolkit.switch_command(version // 1000)}`."
    )


def _needs_newer_driver(explanation: str) -> DriverError:
    return DriverError(
        f"The NVIDIA driver is too old: {explanation}",
        code=36,
        name=f"{_PREFIX}CALL_REQUIRES_NEWER_DRIVER",
    )


def _documentation(status: Any) -> str:
    """Newer releases of cuda-bindings carry cuda.h's comment on each code."""
    words = vars(status).get("__doc__") or ""
    return " ".join(words.replace(":py:obj:", "").replace("`~.", "`").split())
