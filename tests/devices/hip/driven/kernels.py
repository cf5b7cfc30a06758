"""The few kernels that these tests share, since each takes a while to build."""

import kernelabi as ka


@ka.kernel
def fill(x: ka.MutSlice[ka.f32], value: ka.f32) -> None:
    x[ka.global_id()] = value
