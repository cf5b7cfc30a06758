"""The errors that every vendor's GPU gives in the same words."""

from __future__ import annotations

import math

from kernelabi.devices.protocol import CheckedLaunch
from kernelabi.errors import DeviceFault, DriverError, LaunchError, UnsupportedError


class KernelCrash(DeviceFault, DriverError):
    """A fault that the GPU's hardware caught. It knows no line, block or thread."""


def crashed(headline: str, kind: str, action: str, hint: str, code: int, name: str) -> KernelCrash:
    crash = KernelCrash(
        f"{headline} A kernel launched earlier {action}. This error is sticky: the GPU refuses all "
        "further work from this process, so restart it. To find the line, run the program with "
        f"KERNELABI_DEVICE=cpu. If that finds nothing, {hint}",
        kind=kind,
    )
    crash.code, crash.name = code, name
    return crash


def after_fork(platform: str, name: str) -> DriverError:
    return DriverError(
        f"{platform} does not survive a fork, and this process was forked from one that had "
        "already used it. Start workers with multiprocessing.get_context('spawn'), or fork before "
        "the first use of a device.",
        code=3,
        name=name,
    )


def without_cooperation(gpu: str) -> UnsupportedError:
    return UnsupportedError(f"{gpu} does not support cooperative launches.")


def require_room(launch: CheckedLaunch, room: int, gpu: str, entry: str) -> None:
    """`room` counts the blocks of this cooperative launch that the GPU can run at once."""
    if (blocks := math.prod(launch.grid)) > room:
        raise LaunchError(
            f"All blocks of a cooperative launch run at once, and {gpu} has room for {room} blocks "
            f"of {math.prod(launch.block)} threads of {entry}, not {blocks}. Launch at most "
            f"{room}, and let each thread loop over the rest of the work."
        )
