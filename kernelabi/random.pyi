from kernelabi.stubs.random import Philox

__all__ = ["Philox"]
