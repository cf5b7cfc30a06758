"""Turns the HIP runtime's status codes into errors that say what probably happened."""

from __future__ import annotations

from enum import IntEnum

from kernelabi.devices.gpu.failures import crashed
from kernelabi.errors import DriverError

_PREFIX = "hipError"
_STALE = "A stream, event or kernel has been destroyed, or is another GPU's."
_UNLOADABLE = (
    "The runtime cannot load this code. It may be for another GPU, or from a newer ROCm. Run with "
    "AMD_LOG_LEVEL=1 to see the runtime's reason."
)
_IN_CAPTURE = (
    "While another library captures a stream, only queue work on that stream: do not synchronise, "
    "read results back, or use the default stream."
)

_CAUSES = {
    "OutOfMemory": "The GPU is out of memory. Drop arrays that are no longer needed.",
    "InsufficientDriver": "The amdgpu driver is older than this ROCm needs. Update it.",
    "InvalidHandle": _STALE,
    "ContextIsDestroyed": _STALE,
    "InvalidImage": _UNLOADABLE,
    "InvalidKernelFile": _UNLOADABLE,
    "NoBinaryForGpu": _UNLOADABLE,
    "NotFound": "The module has no such symbol; the compiler drops what no kernel uses.",
    "IllegalState": (
        "The runtime could not queue the kernel. One that prints needs PCIe atomics, which this "
        "machine may lack. Run with AMD_LOG_LEVEL=1 to see the runtime's reason."
    ),
    "StreamCaptureUnsupported": _IN_CAPTURE,
    "StreamCaptureImplicit": _IN_CAPTURE,
    "StreamCaptureInvalidated": f"An earlier call spoiled the capture. {_IN_CAPTURE}",
    "CapturedEvent": "The event's stream is being captured, so it marks no real work.",
}

# Each has a `DeviceFault.kind` and a description. ROCm 6 gives none of them: it ends the process.
_CRASHES = {
    "IllegalAddress": ("out-of-bounds", "used an address that is not the GPU's"),
    "Assert": ("assert", "failed an assert, which the runtime has printed"),
    "LaunchFailure": ("trap", "reached a trap or used a bad address"),
    "LaunchTimeOut": ("timeout", "ran for longer than the driver allows"),
}
_IF_THE_CPU_FINDS_NOTHING = "run it with AMD_SERIALIZE_KERNEL=3 and AMD_LOG_LEVEL=3."


def from_status(call: str, status: IntEnum, description: str) -> DriverError:
    """The error for a failed call. `description` is the runtime's own for the status."""
    code, name = int(status), status.name
    headline, reason = f"{call} failed with {name} ({code}).", name.removeprefix(_PREFIX)
    if reason in _CRASHES:
        return crashed(headline, *_CRASHES[reason], _IF_THE_CPU_FINDS_NOTHING, code, name)
    cause = _CAUSES.get(reason, f"The runtime says: {description}.")
    return DriverError(f"{headline} {cause}", code=code, name=name)
