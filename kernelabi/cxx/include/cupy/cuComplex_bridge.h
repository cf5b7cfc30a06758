// With `translate_cucomplex`, CuPy puts this in the place of <cuComplex.h>, whose types then become
// `complex<T>`.
#pragma once

#include "complex.cuh"

typedef complex<float> cuComplex, cuFloatComplex;
typedef complex<double> cuDoubleComplex;

#define KERNELABI_BRIDGE(Real, Z, f)                                                               \
    __host__ __device__ inline Z make_##Z(Real re, Real im) { return {re, im}; }                   \
    __host__ __device__ inline Real cuCreal##f(Z z) { return z.real(); }                           \
    __host__ __device__ inline Real cuCimag##f(Z z) { return z.imag(); }                           \
    __host__ __device__ inline Real cuCabs##f(Z z) { return abs(z); }                              \
    __host__ __device__ inline Z cuConj##f(Z z) { return conj(z); }                                \
    __host__ __device__ inline Z cuCadd##f(Z a, Z b) { return a + b; }                             \
    __host__ __device__ inline Z cuCsub##f(Z a, Z b) { return a - b; }                             \
    __host__ __device__ inline Z cuCmul##f(Z a, Z b) { return a * b; }                             \
    __host__ __device__ inline Z cuCdiv##f(Z a, Z b) { return a / b; }                             \
    __host__ __device__ inline Z cuCfma##f(Z a, Z b, Z c) { return a * b + c; }
KERNELABI_BRIDGE(float, cuFloatComplex, f)
KERNELABI_BRIDGE(double, cuDoubleComplex, )
#undef KERNELABI_BRIDGE

#define make_cuComplex make_cuFloatComplex
#define cuComplexDoubleToFloat cuFloatComplex
#define cuComplexFloatToDouble cuDoubleComplex
