"""PyCUDA's elementwise, reduction and scan kernels, each made into a real kernel and run."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelabi.guard import sending
from kernelabi.guard.standins import launching
from kernelabi.guard.standins.pycuda import compiler, functions, tools
from kernelabi.guard.standins.pycuda.gpuarray import GPUArray

_THREADS = 128
_MOST_BLOCKS = 1024
_DECLARATION = re.compile(
    r"(?P<type>.*?)\s*(?P<pointer>\*)?\s*\w+\s*(?P<array>\[\d*\])?", re.DOTALL
)
_QUALIFIERS = re.compile(r"\b(const|volatile|__restrict__)\b")

_ELEMENTWISE = """\
#include <pycuda-complex.hpp>
{preamble}
extern "C" __global__ void {name}({arguments}, long _start, long _step, size_t {count}) {{
    const size_t tid = threadIdx.x, cta_start = blockDim.x * blockIdx.x;
    const size_t total_threads = gridDim.x * blockDim.x;
    {index_type} i;
    {loop_prep};
    for (size_t _taken = cta_start + tid; _taken < {count}; _taken += total_threads) {{
        i = _start + _taken * _step;
        {operation};
    }}
    {after_loop};
}}
"""
_REDUCTION = """\
#include <pycuda-complex.hpp>
#define REDUCE(a, b) ({reduce})
{preamble}
typedef {type} out_type;
extern "C" __global__ void {name}(out_type* out, {arguments}, size_t n) {{
    __shared__ alignas(out_type) char _storage[{threads} * sizeof(out_type)];
    out_type* _partial = reinterpret_cast<out_type*>(_storage);
    out_type _total = {neutral};
    for (size_t i = threadIdx.x; i < n; i += blockDim.x) _total = REDUCE(_total, ({map}));
    _partial[threadIdx.x] = _total;
    for (unsigned _half = blockDim.x / 2; _half; _half /= 2) {{
        __syncthreads();
        if (threadIdx.x < _half)
            _partial[threadIdx.x] = REDUCE(_partial[threadIdx.x], _partial[threadIdx.x + _half]);
    }}
    if (threadIdx.x == 0) *out = _partial[0];
}}
"""
_SCAN = """\
#include <pycuda-complex.hpp>
#define SCAN_EXPR(a, b) ({scan})
{preamble}
typedef {type} scan_type;
extern "C" __global__ void {name}(const scan_type* in, scan_type* out, size_t n) {{
    scan_type total = {first};
    for (size_t i = 0; i < n; ++i) {{
        const scan_type before = total, next = in[i];
        if ({is_exclusive} || i) total = SCAN_EXPR(before, next);
        out[i] = {is_exclusive} ? before : total;
    }}
}}
"""


class ElementwiseKernel:
    def __init__(
        self,
        arguments: str,
        operation: str,
        name: str = "kernel",
        keep: bool = False,
        options: Sequence[str] | None = None,
        preamble: str = "",
        loop_prep: str = "",
        after_loop: str = "",
    ) -> None:
        self._name, self._arguments, self._options = name, arguments, options
        self._source = functools.partial(
            _ELEMENTWISE.format,
            name=name,
            arguments=arguments,
            operation=operation,
            preamble=preamble,
            loop_prep=loop_prep,
            after_loop=after_loop,
        )

    def __call__(self, *args: Any, stream: object = None, **span: slice | None) -> None:
        if unknown := span.keys() - {"range", "slice"}:
            raise TypeError(f"invalid keyword arguments specified: {', '.join(unknown)}")
        codes, values, size = _marshalled(self._arguments, args)
        indices, names = range(size), {"count": "n", "index_type": "size_t"}
        if part := span.get("slice"):
            indices = indices[part]
        elif part := span.get("range"):
            indices = range(part.start or 0, part.stop, part.step or 1)
        if part:
            names = {"count": "_count", "index_type": "long"}
        values += [indices.start, indices.step, len(indices)]
        blocks = max(1, min(_MOST_BLOCKS, -(-len(indices) // _THREADS)))
        _run(
            self._source(**names),
            self._name,
            self._options,
            blocks,
            _THREADS,
            codes + "llN",
            values,
        )


class ReductionKernel:
    _THREADS = 512

    def __init__(
        self,
        dtype_out: Any,
        neutral: str,
        reduce_expr: str,
        map_expr: str | None = None,
        arguments: str = "",
        name: str = "reduce_kernel",
        keep: bool = False,
        options: Sequence[str] | None = None,
        preamble: str = "",
    ) -> None:
        self.dtype_out = np.dtype(dtype_out)
        self._name, self._arguments, self._options = name, arguments, options
        self._source = _REDUCTION.format(
            name=name,
            arguments=arguments,
            type=tools.dtype_to_ctype(self.dtype_out),
            neutral=neutral,
            reduce=reduce_expr,
            map=map_expr or "in[i]",
            preamble=preamble,
            threads=self._THREADS,
        )

    def __call__(
        self, *args: Any, out: GPUArray | None = None, stream: object = None, allocator: Any = None
    ) -> GPUArray:
        codes, values, size = _marshalled(self._arguments, args)
        out = GPUArray((), self.dtype_out) if out is None else out
        values = [out.gpudata, *values, size]
        _run(self._source, self._name, self._options, 1, self._THREADS, f"P{codes}N", values)
        return out


class InclusiveScanKernel:
    _is_exclusive = False

    def __init__(
        self,
        dtype: Any,
        scan_expr: str,
        neutral: str | None = None,
        name_prefix: str = "scan",
        options: Sequence[str] | None = None,
        preamble: str = "",
        devices: object = None,
    ) -> None:
        if self._is_exclusive and neutral is None:
            raise ValueError("neutral element is required for exclusive scan")
        self._name, self._options = name_prefix, options
        self._source = _SCAN.format(
            name=name_prefix,
            type=tools.dtype_to_ctype(np.dtype(dtype)),
            scan=scan_expr,
            first=neutral if self._is_exclusive else "in[0]",
            is_exclusive=int(self._is_exclusive),
            preamble=preamble,
        )

    def __call__(
        self, input_ary: GPUArray, output_ary: Any = None, allocator: Any = None, stream: Any = None
    ) -> GPUArray:
        out: GPUArray = input_ary if output_ary is None else output_ary
        if isinstance(output_ary, str):  # "new"
            out = input_ary._new_like_me()
        if out.shape != input_ary.shape:
            raise ValueError("input and output must have the same shape")
        if size := input_ary._contiguous.size:
            _run(
                self._source, self._name, self._options, 1, 1, "PPN", [input_ary.ptr, out.ptr, size]
            )
        return out


class ExclusiveScanKernel(InclusiveScanKernel):
    _is_exclusive = True


def _marshalled(declarations: str, args: Sequence[Any]) -> tuple[str, list[Any], int]:
    """The format and the values of a call, and the size of its first array."""
    codes = [_code(declaration) for declaration in declarations.split(",")]
    if len(args) != len(codes):
        raise TypeError(f"The kernel takes {len(codes)} arguments, not {len(args)}")
    arrays = [arg for arg, code in zip(args, codes, strict=True) if code == "P"]
    if not arrays:
        raise ValueError("The kernel needs at least one vector argument")
    if not all(array.flags.forc for array in arrays):
        raise RuntimeError("The kernel cannot deal with non-contiguous arrays")
    values = [
        arg.gpudata or 0 if code == "P" else arg for arg, code in zip(args, codes, strict=True)
    ]
    return "".join(codes), values, arrays[0].size


def _code(declaration: str) -> str:
    parts = _DECLARATION.fullmatch(" ".join(_QUALIFIERS.sub("", declaration).split()))
    if not parts:
        raise ValueError(f"couldn't parse C declarator '{declaration}'")
    if parts["pointer"] or parts["array"]:
        return "P"
    return functions._format_of(tools.get_or_register_dtype(parts["type"]))


def _run(
    source: str,
    name: str,
    options: Sequence[str] | None,
    blocks: int,
    threads: int,
    format: str,
    values: Sequence[object],
) -> None:
    """This goes around the guard's hooks, which leave a library's own kernels alone."""
    kernel = launching.LoadedKernel(compiler._compiled(source, options, True, None), name)
    sent = sending.by_pycuda_format(format, values)
    functions.Function(kernel)._launch((blocks,), (threads, 1, 1), sent, 0)
