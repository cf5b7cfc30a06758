"""Everything that kernelabi raises or warns of.

Details are keyword arguments with defaults, which lets each error pickle whole.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # importing numpy is slow
    import typelayout

PACKAGE_FOLDER = __file__.removesuffix("errors.py")  # warnings skip stack frames from here


class Error(Exception):
    """The base of all of kernelabi's errors."""


class AbiError(Error, TypeError):
    """The device would read something other than what the host means."""

    def __init__(self, message: str, *, differences: Iterable[typelayout.Difference] = ()) -> None:
        super().__init__(message)
        self.differences = differences if isinstance(differences, list) else list(differences)


class TableError(Error):
    """PTX is unreadable, or its layout table is missing, damaged or another kernel's."""


class BinaryError(TableError):
    """A GPU's binary or a library is damaged, too large, or of a kind that cannot be read."""


class CompileError(Error):
    """A kernel's source is not valid."""

    def __init__(self, message: str, *, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.file = file
        self.line = line


class LaunchError(Error):
    """The grid, block, stream, device or shared memory of a launch cannot work."""


class DriverError(Error):
    """A call to the CUDA driver or the HIP runtime failed."""

    def __init__(self, message: str, *, code: int = 0, name: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.name = name


class UnsupportedError(Error):
    """The request is valid, but this library, device or platform cannot serve it."""


class DeviceOnlyError(Error):
    """The host called something that exists only in a kernel."""


class DeviceFault(Error):
    """A running kernel did something wrong. `kind` is an open set, such as "out-of-bounds"."""

    def __init__(
        self,
        message: str,
        *,
        kind: str = "",
        file: str | None = None,
        line: int | None = None,
        block: tuple[int, int, int] = (0, 0, 0),
        thread: tuple[int, int, int] = (0, 0, 0),
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.file = file
        self.line = line
        self.block = block
        self.thread = thread


class AbiWarning(UserWarning):
    """A launch is accepted, but some of the host's data will not be read."""


class LintWarning(UserWarning):
    """A kernel does something that a lint was asked to warn of."""
