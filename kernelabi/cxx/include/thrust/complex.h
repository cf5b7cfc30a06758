// NVRTC cannot compile Thrust's header of this name, and nvcc takes many seconds over it. This one
// has the same layout and operations. A source that needs more goes to nvcc, which reads Thrust's.
#pragma once

#ifndef __CUDACC_RTC__
#include_next <thrust/complex.h>
#else
#include <float.h>
#include <math.h>

#include "../kernelabi/aligned_complex.h"

// Operands of different types are both widened to their common type first.
#define KERNELABI_MIXED(op)                                                                        \
    template <class _A, class _B, class _Wide = complex<decltype(_A() + _B())>>                    \
    __host__ __device__ auto operator op(const complex<_A>& a, const complex<_B>& b) {             \
        return _Wide(a) op _Wide(b);                                                               \
    }                                                                                              \
    template <class _A, class _B, class _Wide = decltype(_A(_B()) + _B())>                         \
    __host__ __device__ auto operator op(const complex<_A>& a, const _B& b) {                      \
        return complex<_Wide>(a) op _Wide(b);                                                      \
    }                                                                                              \
    template <class _A, class _B, class _Wide = decltype(_A(_B()) + _B())>                         \
    __host__ __device__ auto operator op(const _B& a, const complex<_A>& b) {                      \
        return _Wide(a) op complex<_Wide>(b);                                                      \
    }

namespace aligned_complex {
KERNELABI_MIXED(+)
KERNELABI_MIXED(-)
KERNELABI_MIXED(*)
KERNELABI_MIXED(/)
KERNELABI_MIXED(==)
KERNELABI_MIXED(!=)
}
#undef KERNELABI_MIXED
#endif
