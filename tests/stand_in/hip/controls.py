"""What only the HIP stand-in can be told, and asked."""

import ctypes
import os

from tests.stand_in import MARKER


class _Controls(ctypes.Structure):
    """Set `version` before anything first uses the runtime."""

    _fields_ = (
        ("version", ctypes.c_int),  # as `hipRuntimeGetVersion` gives it
        ("refuses_unknown_addresses", ctypes.c_int),  # as documented, and as before ROCm 6
        ("host_flags", ctypes.c_uint),  # of the last `hipHostMalloc`
    )


settings = _Controls.in_dll(ctypes.CDLL(os.environ[MARKER]), "stand_in_hip_controls")
