"""Random numbers that are the same on every device, and on the host."""

from kernelabi.stdlib.random import Philox

__all__ = ["Philox"]
