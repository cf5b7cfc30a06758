"""The source of `spaces_v3.ptx` and `spaces_v2.lock`."""

import kernelabi as ka


@ka.kernel(boundscheck=False)
def outer(a: ka.Slice1D[ka.i32], b: ka.Slice[ka.i32], out: ka.MutSlice2D[ka.i32]) -> None:
    row, column = ka.index(2)
    out[row, column] = a[row] * b[column]


@ka.kernel(boundscheck=False)
def mirror(x: ka.MutSlice[ka.i32]) -> None:
    other = x[len(x) - 1 - ka.global_id()]
    ka.grid_sync()
    x[ka.global_id()] = other
