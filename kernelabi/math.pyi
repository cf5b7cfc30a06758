from kernelabi.stubs.math import *  # noqa: F403
