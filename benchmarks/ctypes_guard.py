"""What the guard adds to one ctypes call. Needs gcc."""

import ctypes
import subprocess
import sys
import tempfile
import time
import timeit
from ctypes import POINTER, byref, c_bool, c_double, c_float, c_int, c_void_p
from pathlib import Path

import numpy as np
from numpy.ctypeslib import ndpointer

import kernelabi as ka

TARGET = 2.0  # microseconds
ROUNDS = 200
CALLS = 300

SOURCE = """
#include <stdbool.h>
typedef struct { int steps; double dt; } Params;
double scale(double x, int n, float weight) { return x * n * weight; }
int add(int a, int b, int c) { return a + b + c; }
int step(const Params* p, float* x, float* y, int* done) { return *done = p->steps; }
bool project(float* g, float* f, int rows, int columns, float width, bool on_host) { return 1; }
long double_up(int n) { return 2l * n; }
int many(float* a, float* b, float* c, float* d, float* e, float* f, float* g, float* h,
         int i, int j, int k, int l, int m, int n, int o, int p) { return 0; }
"""


class Params(ctypes.Structure):
    _fields_ = (("steps", c_int), ("dt", c_double))


def calls(lib):
    def declared(name, restype, *argtypes):
        function = lib[name]
        function.restype, function.argtypes = restype, argtypes
        return function

    x, params, done = np.zeros(4, np.float32), Params(), c_int()
    floats, address = POINTER(c_float), x.ctypes.data
    pointer = x.ctypes.data_as(floats)
    scale = declared("scale", c_double, c_double, c_int, c_float)
    typed = declared("step", c_int, POINTER(Params), floats, floats, POINTER(c_int))
    untyped = declared("step", c_int, *[c_void_p] * 4)
    many = declared("many", c_int, *[c_void_p] * 8, *[c_int] * 8)
    sixteen = [address] * 8 + [1] * 8
    libc = ctypes.CDLL(None)

    def redeclared(pointer_type, array):
        lib.project.argtypes = [pointer_type(), pointer_type(), c_int, c_int, c_float, c_bool]
        lib.project.restype = c_bool
        return lib.project(array, array, 4, 1, 0.5, True)

    def unused():
        lib.double_up(1)

    return {
        "3 scalars": lambda: scale(1.0, 2, 0.5),
        "3 Python ints, no argtypes": lambda: lib.add(1, 2, 3),
        "2 byref and 2 pointers": lambda: typed(byref(params), pointer, pointer, byref(done)),
        "the same for c_void_p": lambda: untyped(byref(params), pointer, pointer, byref(done)),
        "the same, no argtypes": lambda: lib.step(byref(params), pointer, pointer, byref(done)),
        "argtypes set anew, addresses": lambda: redeclared(lambda: c_void_p, address),
        "argtypes set anew, ndpointer": lambda: redeclared(lambda: ndpointer(c_float), x),
        "an unused result, no restype": unused,
        "16 arguments": lambda: many(*sixteen),
        "into libc, not verified": lambda: libc.abs(-1),
    }


def measure(rows):
    """Microseconds of CPU time, as the best of many short rounds that take turns."""
    best = {name: [float("inf")] * 2 for name in rows}

    def round_of(column):
        for name, call in rows.items():
            call()
            seconds = timeit.timeit(call, timer=time.thread_time, number=CALLS)
            best[name][column] = min(best[name][column], seconds / CALLS * 1e6)

    for _ in range(ROUNDS):
        round_of(0)
        with ka.guard() as session:
            round_of(1)
        assert session.verified[1] == (len(rows) - 1) * (CALLS + 1) and not session.findings
    return best


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libcalls.so")
        command = ["gcc", "-g", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", path]
        subprocess.run(command, input=SOURCE, text=True, check=True)
        best = measure(calls(ctypes.CDLL(path)))
    print(f"{'µs for a call with':32}{'plain':>8}{'guarded':>9}{'added':>8}")
    for name, (plain, guarded) in best.items():
        print(f"{name:32}{plain:8.2f}{guarded:9.2f}{guarded - plain:8.2f}")
    worst = max(guarded - plain for plain, guarded in best.values())
    print(f"The guard adds at most {worst:.2f} µs. The target is {TARGET:.0f}.")
    return worst <= TARGET


if __name__ == "__main__":
    sys.exit(not main())
