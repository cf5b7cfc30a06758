"""Launches that were only read, in which much is unknown."""

import functools

import numpy as np
import pytest

import kernelabi as ka
from kernelabi.guard.static import UNKNOWN, SomeArray, SomeNumber, check_format, check_launch

SOURCE = """
struct Box { double side; int id; };
__global__ void blend(float* x, int n, float share) {}
__global__ void move(float3* points, float3 by, long long n) {}
__global__ void pack(int n, Box box) {}
"""
FLOATS, INT, FLOAT = SomeArray(np.dtype("f4")), SomeNumber(np.int32), SomeNumber(np.float32)


@functools.cache
def signature(name):
    return ka.Module.from_cuda(SOURCE)[name].signature


def told(findings):
    return " ".join(f"{each.severity}: {' '.join(each.message.split())}" for each in findings)


@pytest.mark.parametrize(
    ("library", "kernel", "arguments", "words"),
    [
        ("cupy", "blend", [UNKNOWN] * 3, ""),
        ("cupy", "blend", [FLOATS, SomeNumber(int), FLOAT], ""),
        ("cupy", "move", [FLOATS, UNKNOWN, 3], ""),
        ("cupy", "blend", [UNKNOWN] * 2, "error: Kernel `blend` takes 3"),
        ("cupy", "blend", [UNKNOWN] * 4, "error: Kernel `blend` takes 3"),
        ("cupy", "blend", [UNKNOWN, UNKNOWN, SomeNumber(float)], "`share`"),
        ("cupy", "blend", [UNKNOWN, 1 << 40, UNKNOWN], "out of range"),
        ("cupy", "blend", [SomeArray(np.dtype("f8")), UNKNOWN, UNKNOWN], "`x`"),
        ("cupy", "blend", [None, SomeNumber(np.int64), UNKNOWN], "warning: "),
        ("pycuda", "blend", [FLOATS, INT, UNKNOWN], ""),
        ("pycuda", "move", [FLOATS, FLOAT, FLOAT, UNKNOWN, UNKNOWN], ""),
        ("pycuda", "blend", [FLOATS, SomeNumber(np.int64), UNKNOWN], "moves the later"),
        ("pycuda", "blend", [FLOATS, 3, UNKNOWN], "cannot pass argument 2"),
        ("cupy", "blend", [UNKNOWN, 1 << 64, UNKNOWN], "cannot pass argument 2"),
        ("cuda.core", "blend", [UNKNOWN, 3, 0.5], "`share`"),
    ],
)
def test_a_launch(library, kernel, arguments, words):
    found = told(check_launch(signature(kernel), library, arguments))
    assert words in found and bool(words) == bool(found)


@pytest.mark.parametrize(
    ("kernel", "format", "words"),
    [
        ("blend", "Pif", ""),
        ("blend", "LIf", ""),
        ("move", "P3fq", ""),
        ("move", "P12sP", ""),
        ("pack", "i4x16s", ""),
        ("pack", "idi", ""),
        ("pack", "i16s", "Put `4x` in the format"),
        ("blend", "Pii", "Give it `f` in the format"),
        ("blend", "iif", "Give it `P`"),
        ("blend", "Plf", "moves the later"),
        ("blend", "Pi", "takes 3 arguments"),
        ("blend", "Piff", "takes 3 arguments"),
        ("move", "Pfifq", "`by`"),
        ("blend", "Pi!", "not one of PyCUDA's"),
    ],
)
def test_a_format(kernel, format, words):
    findings = check_format(signature(kernel), format, "sim.py", 7)
    assert words in told(findings) and bool(words) == bool(findings)
    assert all((f.file, f.line, f.subject) == ("sim.py", 7, kernel) for f in findings)
