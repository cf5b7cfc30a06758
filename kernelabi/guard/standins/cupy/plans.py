"""What cuFFT adds to scipy's transforms: plans, which here hold nothing, and working in place."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, NoReturn

from kernelabi.guard.standins.cupy import namespaces
from kernelabi.guard.standins.cupy.array import ndarray
from kernelabi.guard.standins.missing import unsupported

_COMPLEX_TRANSFORMS = ("fft", "fft2", "fftn", "ifft", "ifft2", "ifftn")


class PlanCache:
    """It is always empty."""

    def clear(self) -> None:
        pass

    def set_size(self, size: int) -> None:
        pass

    def get_curr_size(self) -> int:
        return 0

    set_memsize = set_size
    get_curr_memsize = get_curr_size


def get_plan_cache() -> PlanCache:
    return PlanCache()


def clear_plan_cache() -> None:
    pass


class _Plan(contextlib.nullcontext[None]):
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else unsupported(f"cufft.Plan.{name}")


def get_fft_plan(a: ndarray, shape: Any = None, axes: Any = None, value_type: str = "C2C") -> Any:
    return _Plan()


def _dispatch(method: Any, args: Any, kwargs: Any) -> Any:
    with importlib.import_module("scipy.fft").set_backend("scipy", only=True):
        return transform("cupyx.scipy.fft", method.__name__)(*args, **kwargs)


def transform(module: str, name: str) -> Any:
    if name.startswith("__ua_"):  # for `scipy.fft.set_backend(cupyx.scipy.fft)`
        return {"__ua_domain__": "numpy.scipy.fft", "__ua_function__": _dispatch}[name]
    if "fft" not in name or name.endswith(("shift", "freq")):
        raise KeyError(name)
    scipys = namespaces.from_scipy(module, name)

    def run(x: Any, *args: Any, overwrite_x: bool = False, plan: Any = None, **kwargs: Any) -> Any:
        result = scipys(x, *args, **kwargs)
        fits = (result.shape, result.dtype) == (x.shape, x.dtype) and x.flags.forc
        if not (overwrite_x and fits and name in _COMPLEX_TRANSFORMS):
            return result
        x[...] = result  # scipy only may, but programs count on cuFFT's doing so
        return x

    return run
