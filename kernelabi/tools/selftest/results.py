"""What a check gives, and how it is compared with numpy's answer and the CPU device's."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

import kernelabi as ka


class Result(NamedTuple):
    """Numbers or strings from a device. Without `expected`, only the CPU device can judge them."""

    label: str
    actual: object
    expected: object = None
    tolerance: float = 0  # relative

    def plain(self) -> Result:
        """The same in flat lists, which JSON can carry."""
        expected = None if self.expected is None else _flat(self.expected)
        return self._replace(actual=_flat(self.actual), expected=expected)


# A check runs on the default device. It may yield a string too, as a remark for the report.
Check = Callable[[], Iterator[Result | str]]
Status = Literal["ok", "skipped", "WRONG", "FAILED", "CRASHED", "HUNG", "not run"]


class NotApplicableError(Exception):
    """The check needs what this machine or device does not have."""


def is_on_amd() -> bool:
    return ka.device()._backend.target.vendor == "amd"


@dataclass(frozen=True)
class Outcome:
    """How one check ended on one device."""

    status: Status
    details: tuple[str, ...] = ()
    results: tuple[Result, ...] = ()

    @property
    def passed(self) -> bool:
        return self.status in ("ok", "skipped")

    def judged(self, on_cpu: Outcome | None) -> Outcome:
        """The same, but "WRONG" if a result differs from the expected one or the CPU device's."""
        theirs = {each.label: each.actual for each in on_cpu.results} if on_cpu else {}
        found = [text for each in self.results if (text := _fault(each, theirs.get(each.label)))]
        status = "WRONG" if found and self.status == "ok" else self.status
        return Outcome(status, (*found, *self.details), self.results)


NOT_RUN = Outcome("not run")


def printed_by(launch: Callable[[], object]) -> list[str]:
    """The lines that a launch prints, sorted. A GPU's driver writes them through C's stdout."""
    with tempfile.TemporaryFile("w+") as file:
        original = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            launch()
            ka.synchronize()
        finally:
            sys.stdout.flush()
            with contextlib.suppress(OSError):
                ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
            os.dup2(original, 1)
            os.close(original)
        file.seek(0)
        return sorted(file.read().splitlines())


def _flat(values: object) -> list[object]:
    """Each number stays exact, which it would not in one array of mixed types."""
    if isinstance(values, list | tuple):
        return [item for value in values for item in _flat(value)]
    array = np.asarray(values)
    return [*array.ravel().tolist()] if array.dtype.names is None else _flat(array.tolist())


def _fault(result: Result, on_cpu: object) -> str | None:
    # Two devices that are each within the tolerance may be twice as far from each other.
    found = [
        f"{difference} {source}"
        for source, other, tolerance in [
            ("is expected", result.expected, result.tolerance),
            ("is the CPU device's", on_cpu, 2 * result.tolerance),
        ]
        if other is not None and (difference := _difference(result.actual, other, tolerance))
    ]
    return f"{result.label}: {found[0]}" if found else None


def _difference(actual: object, other: object, tolerance: float) -> str | None:
    ours, theirs = _flat(actual), _flat(other)
    if len(ours) != len(theirs):
        return f"got {ours[:4]}, of length {len(ours)}, where a length of {len(theirs)}"
    wrong = [i for i, a in enumerate(ours) if not _agree(a, theirs[i], tolerance)]
    if not wrong:
        return None
    i = wrong[0]
    return f"{len(wrong)} of {len(ours)} differ. Item {i} is {ours[i]!r}, where {theirs[i]!r}"


def _agree(actual: object, other: object, tolerance: float) -> bool:
    if isinstance(actual, float) and isinstance(other, float):
        return bool(np.isclose(actual, other, rtol=tolerance, atol=0, equal_nan=True))
    return actual == other
