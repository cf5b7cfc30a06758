"""One kernel's plans, and the function through which it is launched."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kernelabi.devices.cuda.gateway import detour
from kernelabi.runtime.fast import tables
from kernelabi.runtime.launch import Accepted

MOST_PLANS = 8
_PATIENCE = 32  # a kernel that has missed this often is planned for only once in as many misses


def is_worth_planning(misses: int) -> bool:
    """A kernel that is launched only once is not worth loading LLVM for."""
    return 1 < misses <= _PATIENCE or misses % _PATIENCE == 0


class Launcher:
    """`launch(raw, *arguments)` starts as the Python path, and becomes the trampoline."""

    def __init__(self, in_python: Callable[..., None]) -> None:
        self.launch: Callable[..., None] = self._before_planning
        self._in_python = in_python
        self._state: list[object] = [in_python, ()]
        self._plans: tuple[object, ...] = ()
        self._misses = 0

    def _before_planning(self, /, *args: object, **kwargs: object) -> None:
        """`kernel[grid, block]` may be kept from before there were plans, and called ever after."""
        (self.launch if self._plans else self._in_python)(*args, **kwargs)

    def learn(
        self, launch: Accepted, raw: tables.RawConfig, arguments: Sequence[object], epoch: int
    ) -> None:
        if detour.value:  # no plan is tried during a trace or an override
            return
        self._misses += 1
        if not is_worth_planning(self._misses):
            return
        from kernelabi.runtime.fast import native, planner

        if plan := planner.plan(launch, raw, arguments, epoch):
            if not self._plans:
                self.launch = native.trampoline(self._state)
            self._state[1] = self._plans = (plan, *self._plans[: MOST_PLANS - 1])
