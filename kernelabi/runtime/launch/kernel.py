"""`Kernel`, the base of Python and C++ kernels, and the ways to launch one.

Every way makes a `RawConfig` and calls the kernel's `Launcher`. That runs the fast path if a plan
fits, and otherwise `_in_python`, which chooses the code and hands over to `submission`.
"""

from __future__ import annotations

import abc
import functools
import math
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Generic, ParamSpec, Protocol, SupportsIndex

from kernelabi.abi.index_space import Shape
from kernelabi.abi.signature import Signature
from kernelabi.abi.verdict import LaunchRequest, check_form
from kernelabi.devices import plans
from kernelabi.devices.plans import RawConfig
from kernelabi.errors import AbiError, DeviceOnlyError, LaunchError
from kernelabi.runtime import streams
from kernelabi.runtime.device import Device
from kernelabi.runtime.image import Entry
from kernelabi.runtime.launch import submission
from kernelabi.runtime.launch.config import Extent, LaunchConfig, configure, forall_shape
from kernelabi.runtime.launch.fast.launcher import Launcher
from kernelabi.runtime.streams import AnyStream

P = ParamSpec("P")

Subscript = (
    tuple[Extent, Extent]
    | tuple[Extent, Extent, AnyStream | None]
    | tuple[Extent, Extent, AnyStream | None, SupportsIndex]
)

_ANY_SHAPE = LaunchConfig(1, 1)  # `check` has no config, but `__kernel_arg__` must get one
_new = tuple.__new__  # a named tuple's own constructor costs as much as a whole launch


class Launch(Protocol[P]):
    """A kernel with its grid and block, waiting for its arguments."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> None: ...


class Kernel(abc.ABC, Generic[P]):
    """Launch it as `kernel[grid, block](...)`. Each launch verifies its arguments first."""

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """Its name in the source."""

    @abc.abstractmethod
    def _entry(self, arguments: Sequence[object] | None, device: Device | None) -> Entry:
        """The code for these arguments on this device. Either may be unknown."""

    @property
    def signature(self) -> Signature:
        """The parameters, as the table in its code describes them."""
        return self._entry(None, None).signature

    @property
    def ptx(self) -> str:
        """The PTX that holds it, with its table."""
        return self._entry(None, None).image.ptx

    def check(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Raise what a launch would raise for these arguments, without a device."""
        arguments = self._in_order(args, kwargs)
        submission.verify(
            LaunchRequest(self._entry(arguments, None).signature, arguments, _ANY_SHAPE)
        )

    def launch(self, config: LaunchConfig, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Verify the arguments, and launch as `config` says."""
        if not isinstance(config, LaunchConfig):
            raise LaunchError(
                f"`launch` takes a LaunchConfig first: {self.name}.launch(LaunchConfig(grid, "
                f"block), ...), or {self.name}[grid, block](...)."
            )
        parts = config.grid, config.block, config.stream, config.shared_bytes, config.device, config
        raw = _new(RawConfig, parts)
        (self._launcher.in_python if config.cooperative else self._launcher.launch)(
            raw, *args, **kwargs
        )

    def __getitem__(self, shape: Subscript) -> Launch[P]:
        """Launch as `kernel[grid, block](...)`, with a stream and shared bytes as further items."""
        return MethodType(self._launcher.launch, () if shape is None else shape)

    def forall(
        self,
        n: Extent,
        stream: AnyStream | None = None,
        shared_bytes: SupportsIndex = 0,
        device: Device | str | None = None,
    ) -> Launch[P]:
        """Run once for each index of the shape `n`, with a block size that suits the device.

        A kernel with neither `ka.index` nor a `MutThreadSlice` gets at least `n` threads along x.
        """
        raw = _new(RawConfig, (n, None, stream, shared_bytes, device, None))
        return MethodType(self._launcher.launch, raw)

    @functools.cached_property
    def _launcher(self) -> Launcher:
        return Launcher(self._in_python)

    def _in_python(self, shape: object, /, *args: object, **kwargs: object) -> None:
        """Verify and launch. The fast path only repeats launches that were accepted here."""
        raw = shape if type(shape) is RawConfig else self._raw_config(shape)
        grid, block, *place, config = raw
        is_forall = block is None and raw is shape
        if not isinstance(config, LaunchConfig):
            config = configure(1, 1, *place) if is_forall else configure(grid, block, *place)
        arguments = self._in_order(args, kwargs) if kwargs else args
        space = forall_shape(grid) if is_forall else None
        if (accepted := self._submit(config, arguments, space)) and not kwargs:
            self._launcher.learn(accepted, raw, arguments)

    def _submit(
        self, config: LaunchConfig, arguments: Sequence[object], forall: Shape | None = None
    ) -> submission.Accepted | None:
        """With `forall`, the grid and block are chosen to cover that shape."""
        device, stream = streams.place(config.device, config.stream)
        epoch = plans.epoch.value
        entry = self._entry(arguments, device)
        check_form(entry.signature, forall, config.cooperative)
        if forall and 0 in forall:
            submission.verify(LaunchRequest(entry.signature, arguments, config))
            return None
        if forall:
            shape = submission.cover(entry, math.prod(forall), config.shared_bytes, device)
            config = configure(*shape, config.stream, config.shared_bytes, config.device)
        return submission.launch(entry, arguments, config, device, stream, forall, epoch)

    def _raw_config(self, shape: object) -> RawConfig:
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            raise LaunchError(
                f"Launch it as {self.name}[grid, block](...), or with "
                "[grid, block, stream, shared_bytes]."
            )
        return RawConfig(*shape)

    def _parameter_names(self) -> Sequence[str]:
        return [parameter.name for parameter in self.signature.parameters]

    def _in_order(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Sequence[object]:
        if not kwargs:
            return args
        names = self._parameter_names()
        if set(kwargs) != set(names[len(args) :]):
            raise AbiError(
                f"Kernel `{self.name}` was given {len(args)} arguments by position and "
                f"{', '.join(kwargs)} by name.\n\nFix: pass each of {', '.join(names)} once."
            )
        return [*args, *(kwargs[name] for name in names[len(args) :])]

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    if not TYPE_CHECKING:  # so that a type checker, too, refuses the call

        def __call__(self, *args, **kwargs):
            raise DeviceOnlyError(
                f"`{self.name}` is a kernel. Launch it: {self.name}[grid, block](...)."
            )
