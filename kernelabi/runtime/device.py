"""Devices as users name them, and the choice of the default one.

This is the only module of the runtime that knows which devices exist. Each is opened once, on first
use, and is then known only by `protocol.Device`.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import re
from collections.abc import Callable, Iterable

from kernelabi import locks
from kernelabi.arrays import dlpack
from kernelabi.devices import plans, protocol
from kernelabi.errors import Error, LaunchError
from kernelabi.nvidia import targets
from kernelabi.runtime import waivers
from kernelabi.target import Target

_ENVIRONMENT = "KERNELABI_DEVICE"
_SANITIZING_CPU = "cpu+sanitize"
_opening = locks.new()

# A GPU's check runs after each wait for it, and raises the fault that a kernel has recorded.
fault_checks: dict[protocol.Device, Callable[[], None]] = {}
_gate = locks.new()
_NO_GATE = contextlib.nullcontext()


def launch_gate(device: protocol.Device) -> contextlib.AbstractContextManager[object]:
    """Hold this while queueing a kernel or a graph, which must wait while a fault is being read."""
    return _gate if device in fault_checks else _NO_GATE


class Device:
    """Where arrays live and kernels run. Get one from `kernelabi.device`."""

    def __init__(
        self, backend: protocol.Device, sanitize: bool, ignore: tuple[str, ...] = ()
    ) -> None:
        self._backend = backend
        self._sanitize = sanitize
        self._waivers = ignore

    @property
    def name(self) -> str:
        """Such as "cpu", "cuda:0" or "hip:0"."""
        return self._backend.name

    @property
    def arch(self) -> str:
        """What kernels are compiled for, such as "sm_80"."""
        return self._backend.target.arch

    @property
    def warp_size(self) -> int:
        """The value of `kernelabi.warp_size` in the kernels that run here."""
        return self._backend.target.warp_size

    @property
    def sanitize(self) -> bool:
        """Whether its launches run under the sanitizer."""
        return self._sanitize

    @property
    def _cuda_ordinal(self) -> int | None:
        """The number by which other CUDA libraries know it, if they do."""
        kind, ordinal = self._backend.dlpack_device("device")
        return ordinal if kind == dlpack.CUDA else None

    def synchronize(self) -> None:
        """Wait for all of this device's work, and raise its first fault."""
        self._backend.take_over_faults()
        self._wait_for(self._backend)

    def _wait_for(self, work: protocol.Device | protocol.Stream | protocol.Event) -> None:
        try:
            work.synchronize()
        finally:  # a recorded fault ends its thread early, so it may be the cause of any other
            if check := fault_checks.get(self._backend):
                check()

    def __repr__(self) -> str:
        ignore = f", ignore={list(self._waivers)}" if self._waivers else ""
        return f"kernelabi.device({self.name!r}{', sanitize=True' * self.sanitize}{ignore})"

    def __reduce__(self) -> tuple[object, ...]:
        return functools.partial(device, sanitize=self.sanitize, ignore=self._waivers), (self.name,)


def device(
    name: str | None = None, *, sanitize: bool = False, ignore: Iterable[str] = ()
) -> Device:
    """The device called "cpu", "cuda:N" or "hip:N", or else the default one.

    With `sanitize`, the CPU device also finds races and uses of uninitialised memory. `ignore`
    waives one kind of finding in one kernel, as in `["race:my_kernel"]`.
    """
    if name is None:
        name = _default_name()
    if not isinstance(name, str):
        raise LaunchError(f'A device is named by a string such as "cuda:0", not by {name!r}.')
    found = _named(name, bool(sanitize))
    return found if ignore == () else _with_waivers(found, waivers.parse(ignore))


@functools.cache
def _with_waivers(strict: Device, ignore: tuple[str, ...]) -> Device:
    if ignore and not strict.sanitize:
        raise LaunchError("`ignore` waives findings of the sanitizer.\n\nFix: add sanitize=True.")
    return Device(strict._backend, True, ignore) if ignore else strict


def resolve(choice: Device | str | None) -> Device:
    return choice if isinstance(choice, Device) else device(choice)


def synchronize(device: Device | str | None = None) -> None:
    """Wait for a device, or else for each one that is in use, and raise the first fault."""
    for each in [resolve(device)] if device is not None else list(_in_use.values()):
        each.synchronize()


def gpu_count(platform: str = "cuda") -> int:
    """How many devices "cuda:N", or "hip:N", this process can see. It is 0 without a driver."""
    if platform not in (platforms := list(_GPU_COUNTERS)):
        raise LaunchError(f"`platform` is one of {platforms}, not {platform!r}.")
    return _GPU_COUNTERS[platform]()


def first_gpu() -> Device | None:
    return None if _found_default() == "cpu" else device(_found_default())


def default_target() -> Target:
    """What to compile for before any launch. This never starts the driver.

    It is the default device's target once that is open, and until then one that most GPUs run.
    """
    name = os.environ.get(_ENVIRONMENT) or ("hip:0" if _last_default == "hip:0" else "cuda:0")
    opened = _in_use.get(name) or _in_use.get(f"{name}:0")
    return opened._backend.target if opened else Target.named(targets.DEFAULT)


def default_ptx_target() -> Target:
    """The default target, unless PTX cannot be compiled for it."""
    target = default_target()
    return target if target.vendor == "nvidia" else Target.named(targets.DEFAULT)


def default_gpu() -> Device | None:
    """The default device, if it is a GPU that works. This starts the driver."""
    with contextlib.suppress(Error):
        found = device(os.environ.get(_ENVIRONMENT) or _found_default())
        return None if found._backend.is_host else found
    return None


_in_use: dict[str, Device] = {}
_last_default = ""


def _default_name() -> str:
    global _last_default
    name = os.environ.get(_ENVIRONMENT) or _announced_default()
    if name != _last_default:
        _last_default = name
        plans.invalidate()
    return name


@functools.cache
def _named(name: str, sanitize: bool) -> Device:
    if name == _SANITIZING_CPU:
        return _named("cpu", True)
    parsed = re.fullmatch(r"([a-z]+)(?::([0-9]{1,4}))?", name)
    if parsed and parsed[1] in _GPU_OPENERS:
        ordinal = int(parsed[2] or 0)
        name, opener = f"{parsed[1]}:{ordinal}", functools.partial(_GPU_OPENERS[parsed[1]], ordinal)
        if sanitize:
            raise LaunchError(f'{name} has no sanitizer. Use device("cpu", sanitize=True).')
        return _opened(name, opener)
    if name != "cpu":
        gpus = " or ".join(f'"{vendor}:N"' for vendor in _GPU_OPENERS)
        raise LaunchError(
            f'There is no device "{name}". Use "cpu", "{_SANITIZING_CPU}" or {gpus}, in '
            f"`kernelabi.device` and in {_ENVIRONMENT}."
        )
    cpu = _opened(name, _open_cpu)
    return Device(cpu._backend, sanitize=True) if sanitize else cpu


def _opened(name: str, opener: Callable[[], protocol.Device]) -> Device:
    with _opening:
        if name not in _in_use:
            _in_use[name] = Device(opener(), sanitize=False)
        return _in_use[name]


def _open_cpu() -> protocol.Device:
    from kernelabi.devices.cpu.device import CpuDevice

    return CpuDevice()


@locks.without_forks()
def _count_cuda() -> int:
    from kernelabi.devices.cuda import discovery

    return discovery.count()


@locks.without_forks()
def _count_hip() -> int:
    from kernelabi.devices.hip import discovery

    return discovery.count()


def _open_cuda(ordinal: int) -> protocol.Device:
    if ordinal >= (count := _count_cuda()):
        found = f"{count} GPU{'s' * (count > 1)}" if count else "no GPU with an NVIDIA driver"
        raise LaunchError(f"There is no cuda:{ordinal}: this machine has {found}. {_choices()}")

    from kernelabi.devices.cuda.device import CudaDevice

    return CudaDevice(ordinal)


def _open_hip(ordinal: int) -> protocol.Device:
    from kernelabi.devices.hip import discovery
    from kernelabi.devices.hip.device import HipDevice

    if ordinal >= (count := _count_hip()):
        found = f"HIP finds {count} GPU{'s' * (count > 1)}." if count else discovery.why_none()
        raise LaunchError(f"There is no hip:{ordinal}. {found} {_choices()}")
    return HipDevice(ordinal)


def _choices() -> str:
    names = ["cpu"]
    for platform, count in _GPU_COUNTERS.items():
        with contextlib.suppress(Error):  # Another vendor's broken driver is beside the point.
            names += [f"{platform}:{ordinal}" for ordinal in range(count())]
    return f"Use one of {names}."


# How to open the device "name:N", and to count them. Each imports its package only then.
_GPU_OPENERS: dict[str, Callable[[int], protocol.Device]] = {"cuda": _open_cuda, "hip": _open_hip}
_GPU_COUNTERS: dict[str, Callable[[], int]] = {"cuda": _count_cuda, "hip": _count_hip}


@functools.cache
def _found_default() -> str:
    return next((f"{name}:0" for name, count in _GPU_COUNTERS.items() if count()), "cpu")


@functools.cache
def _announced_default() -> str:
    name = _found_default()
    if name == "cpu":
        from kernelabi.devices.hip import discovery

        obstacle = f" {discovery.why_none()}" if discovery.KERNEL_DRIVER.exists() else ""
        logging.getLogger("kernelabi").warning(
            f"kernelabi found no GPU, so kernels run on the CPU device.{obstacle} "
            f"Set {_ENVIRONMENT}=cpu to choose it without this notice."
        )
    return name
