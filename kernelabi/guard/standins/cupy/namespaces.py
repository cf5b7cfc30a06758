"""The many functions of `cupy` and `cupyx.scipy` that are numpy's and scipy's, found by name.

The tables say where CuPy differs. They were made by comparing with CuPy 14.2.
"""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

import numpy as np

from kernelabi.guard.standins.cupy.array import lift, on_host, ufunc

# numpy has these, and CuPy does not.
_ABSENT = """False_ ScalarType True_ asmatrix block bmat busday_count busday_offset busdaycalendar
    bytes_ char character clongdouble complex256 core ctypeslib datetime64 datetime_as_string
    datetime_data dtypes einsum_path emath errstate f2py flexible float128 frompyfunc fromregex
    geomspace get_include getbufsize geterr geterrcall histogram_bin_edges info insert is_busday
    isnat little_endian longdouble ma matrix matvec memmap nanpercentile nanquantile ndenumerate
    nditer nested_iters object_ polyder polydiv polyint rec recarray record sctypeDict setbufsize
    seterr seterrcall show_runtime spacing str_ strings test timedelta64 typecodes unstack vecdot
    vecmat void"""
# CuPy has these, and neither numpy nor the stand-in does.
_WITHOUT_STAND_IN = "broadcast from_dlpack fromDlpack make_aligned_dtype poly1d polynomial"
# CuPy keeps these names, which numpy has dropped or moved.
_RENAMED = {
    **dict.fromkeys(("Inf", "Infinity", "PINF", "infty"), "inf"),
    "NAN": "nan",
    "NaN": "nan",
    "float_": "float64",
    "singlecomplex": "complex64",
    "cfloat": "complex128",
    "complex_": "complex128",
    "trapz": "trapezoid",
    "round_": "round",
    "alltrue": "all",
    "sometrue": "any",
    "product": "prod",
    "cumproduct": "cumprod",
    "in1d": "isin",
}
# These are numpy's own objects.
_SHARED = """broadcast_shapes get_printoptions index_exp isdtype issubdtype iterable mintypecode
    printoptions promote_types s_ set_printoptions typename"""
# These describe their arguments, wherever those are, or write them to a file.
_DESCRIBING = """array2string array_repr array_str base_repr binary_repr can_cast common_type
    format_float_positional format_float_scientific iscomplexobj isfortran isrealobj isscalar
    may_share_memory min_scalar_type ndim result_type save savetxt savez savez_compressed shape
    shares_memory size"""
# How many of the leading arguments must be on the device, where that is not one.
_ARRAYS = {
    0: """append arange array_equal array_equiv asarray_chkfinite atleast_1d atleast_2d atleast_3d
        bartlett blackman diag diag_indices diagflat diff einsum eye fftfreq fftshift frombuffer
        fromfile fromfunction fromiter fromstring genfromtxt gradient hamming hanning identity
        ifftshift indices ix_ kaiser linspace load loadtxt logspace mask_indices pad require resize
        rfftfreq tri tril tril_indices triu triu_indices vander""",
    2: """allclose convolve correlate cross dot inner isclose kron lstsq meshgrid outer searchsorted
        solve take_along_axis tensordot vdot""",
    3: "interp where",
}
_IN_PLACE = "copyto fill_diagonal place put_along_axis putmask"
_KEEPING_ORDER = "asfortranarray copy require"
# numpy gives a Python bool where CuPy gives an array.
_VERDICTS = "allclose array_equal array_equiv"


class _Indexer:
    """Such as `mgrid`."""

    def __init__(self, numpys: Any) -> None:
        self._take = lift(numpys.__getitem__, arrays=0)

    def __getitem__(self, key: object) -> Any:
        return self._take(key)


def from_numpy(module: str, name: str) -> object:
    if name.startswith("_") or (module == "cupy" and name in _WITHOUT_STAND_IN.split()):
        raise KeyError(name)
    home = importlib.import_module(module.replace("cupy", "numpy", 1))
    value = getattr(home, _RENAMED.get(name, name), getattr(np.exceptions, name, AttributeError))
    if value is AttributeError or (module == "cupy" and name in _ABSENT.split()):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if name in ("mgrid", "ogrid", "r_", "c_"):
        return _Indexer(value)
    if isinstance(value, np.ufunc):
        return ufunc(value)
    if isinstance(value, type) or not callable(value) or name in _SHARED.split():
        return value
    if module == "cupy.typing":
        raise KeyError(name)
    if name in _DESCRIBING.split():
        return lambda *args, **kwargs: value(
            *on_host(args), **{key: on_host(each) for key, each in kwargs.items()}
        )
    return lift(
        (lambda *a, **k: np.bool_(value(*a, **k))) if name in _VERDICTS.split() else value,
        arrays=next((count for count, names in _ARRAYS.items() if name in names.split()), 1),
        in_place=name in _IN_PLACE.split(),
        keeps_order=name in _KEEPING_ORDER.split(),
    )


def from_scipy(module: str, name: str) -> Any:
    """scipy's functions. Its classes would keep arrays on the host, so they have no stand-ins."""
    if name.startswith("_") or not importlib.util.find_spec("scipy"):
        raise KeyError(name)
    value = getattr(importlib.import_module(module.removeprefix("cupyx.")), name, None)
    if isinstance(value, np.ufunc):
        return ufunc(value)
    if not callable(value) or isinstance(value, type):
        raise KeyError(name)
    # Filters and windows are designed from plain numbers.
    takes_numbers = "signal" in module or name in _ARRAYS[0].split()
    return lift(value, arrays=0 if takes_numbers else 1)
