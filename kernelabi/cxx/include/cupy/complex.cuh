// `complex<T>` with the layout, alignment and operations of CuPy's, so that kernels written for
// CuPy compile whether or not it is installed.
#pragma once

#include <float.h>

#include "../kernelabi/aligned_complex.h"

// A source may have defined these two names, as in -DT=float.
#pragma push_macro("T")
#pragma push_macro("U")
#undef T
#undef U

using thrust::complex, thrust::conj, thrust::real, thrust::imag;
using thrust::arg, thrust::exp, thrust::log, thrust::log10;

#define KERNELABI_OF_T template <class T> __host__ __device__ inline

KERNELABI_OF_T bool isnan(complex<T> z) { return isnan(z.real()) || isnan(z.imag()); }
KERNELABI_OF_T bool isinf(complex<T> z) { return isinf(z.real()) || isinf(z.imag()); }
KERNELABI_OF_T bool isfinite(complex<T> z) { return !isnan(z) && !isinf(z); }
KERNELABI_OF_T complex<T> log1p(complex<T> z) { return log(z + T(1)); }
KERNELABI_OF_T complex<T> log2(complex<T> z) { return log(z) / T(0.693147180559945309); }
KERNELABI_OF_T complex<T> expm1(complex<T> z) { return exp(z) - T(1); }
KERNELABI_OF_T complex<T> rint(complex<T> z) { return {rint(z.real()), rint(z.imag())}; }
KERNELABI_OF_T complex<T> min(complex<T> a, complex<T> b) { return isnan(b) || a < b ? a : b; }
KERNELABI_OF_T complex<T> max(complex<T> a, complex<T> b) { return isnan(b) || a > b ? a : b; }

#undef KERNELABI_OF_T
#pragma pop_macro("T")
#pragma pop_macro("U")
