"""Lets the real CuPy run on the stand-in driver. Call `install` before CuPy is imported.

CuPy links the CUDA runtime statically, and that needs private tables of the real driver. Its Cython
modules reach the runtime through the capsules in `runtime.__pyx_capi__`, so the few calls that a
launch needs are replaced there by those of `runtime.c`.
"""

import ctypes
import os
import sys

from tests.stand_in import MARKER, controls

_CALLS = ("getDevice", "getDeviceCount", "setDevice", "deviceGetAttribute", "malloc", "free")

_name_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def install():
    assert "cupy" not in sys.modules
    from cupy_backends.cuda.api import runtime

    library, capsules = ctypes.PyDLL(os.environ[MARKER]), runtime.__pyx_capi__
    ctypes.c_void_p.in_dll(library, "stand_in_none").value = id(None)
    for name in (*_CALLS, "_ensure_context", "streamIsCapturing"):
        function = ctypes.cast(library[f"stand_in_cupy_{name}"], ctypes.c_void_p)
        capsules[name] = _capsule(function, _name_of(capsules[name]), None)
    runtime.getDevice = lambda: 0
    runtime.getDeviceCount = lambda: 1
    runtime.driverGetVersion = runtime.runtimeGetVersion = lambda: controls.settings.version
