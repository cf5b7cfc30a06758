"""The checks of other libraries' arrays and streams. They use none of those libraries' kernels."""

from __future__ import annotations

import contextlib
import importlib
import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import kernelabi as ka
from kernelabi.tools.selftest.launching import after, refusal, start, step
from kernelabi.tools.selftest.results import NotApplicableError, Result, is_on_amd

_AMOUNTS = (1, 2, 3, 4, 5)  # enough launches to reach the native path


def import_what_must_come_first() -> None:
    """PyTorch brings its own HIP runtime, and cannot work beside another."""
    if os.environ.get("KERNELABI_DEVICE", "").startswith("hip"):
        with contextlib.suppress(NotApplicableError):
            _library("torch")


def cupy_arrays() -> Iterator[Result]:
    if (gpu := _ordinal()) is None:
        raise NotApplicableError("CuPy's arrays are on a GPU.")
    cupy = _library("cupy")
    if cupy.cuda.runtime.is_hip != is_on_amd():
        raise NotApplicableError("This CuPy is built for another vendor's GPUs.")
    try:
        cupy.cuda.Device(gpu).use()
        cupy.cuda.Device(gpu).synchronize()
    except RuntimeError as error:
        raise NotApplicableError(f"CuPy cannot use this GPU: {error}") from None
    own = cupy.cuda.Stream(non_blocking=True)
    for label, current, given in [
        ("on the default stream", cupy.cuda.Stream.null, None),
        ("on CuPy's stream", own, own),
        ("on another stream than CuPy's", own, ka.Stream()),
    ]:
        with current:
            x = cupy.asarray(start())
            for amount in _AMOUNTS:
                step(x, amount, given, slowly=True)
            yield Result(label, x.get(), after(*_AMOUNTS))
    yield Result("a wrong array", refusal(lambda: step(x.view("f4"), 1)), "refused")
    step(ours := ka.to_device(start()), 6, ka.Stream(), slowly=True)
    shared = cupy.from_dlpack(ours) if is_on_amd() else cupy.asarray(ours)
    yield Result("our array in CuPy", shared.get(), after(6))


def torch_tensors() -> Iterator[Result]:
    torch, gpu = _library("torch"), _ordinal()
    if gpu is not None and bool(torch.version.hip) != is_on_amd():
        raise NotApplicableError("This PyTorch is not built for this vendor's GPUs.")
    if gpu is not None and not torch.cuda.is_available():
        raise NotApplicableError("This PyTorch cannot use a GPU.")
    if gpu is not None:
        torch.cuda.set_device(gpu)

    def stepped(stream: Any) -> Any:
        x = torch.from_numpy(start()).to("cpu" if gpu is None else f"cuda:{gpu}")  # on ROCm too
        for amount in _AMOUNTS:
            step(x, amount, stream, slowly=True)
        return x

    x = stepped(None)
    yield Result("on the default stream", x.tolist(), after(*_AMOUNTS))
    yield Result("a wrong tensor", refusal(lambda: step(x.view(torch.float32), 1)), "refused")
    if gpu is not None:
        with torch.cuda.stream(own := torch.cuda.Stream()):
            yield Result("on PyTorch's stream", stepped(own).tolist(), after(*_AMOUNTS))
    step(ours := ka.to_device(start()), 6, ka.Stream(), slowly=True)
    yield Result("our array in PyTorch", torch.from_dlpack(ours).tolist(), after(6))


def _ordinal() -> int | None:
    backend = ka.device()._backend
    return None if backend.is_host else backend.dlpack_device("device")[1]


def _library(name: str) -> Any:
    if not find_spec(name):
        raise NotApplicableError(f"`{name}` is not installed.")
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise NotApplicableError(f"`{name}` cannot be imported: {error}") from None
