"""Random numbers that are the same on every device, and on the host."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernelabi.stubs.random import Philox
else:
    from kernelabi.stdlib.random import Philox

__all__ = ["Philox"]
