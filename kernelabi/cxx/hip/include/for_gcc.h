// HIP's qualifiers and types for g++, which measures the prototypes of a HIP file's host functions.
#pragma once
#pragma GCC system_header
#include <stddef.h>
#include <stdint.h>

#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__
#endif
#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __managed__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

// A vector of two or four is aligned to its whole size, which CUDA limits to 16.
#define __KA_VECTORS(name, T)                                        \
    typedef struct name##1 { T x; } name##1;                         \
    typedef struct __align__(2 * sizeof(T)) name##2 { T x, y; } name##2; \
    typedef struct name##3 { T x, y, z; } name##3;                   \
    typedef struct __align__(4 * sizeof(T)) name##4 { T x, y, z, w; } name##4;
__KA_VECTORS(char, char) __KA_VECTORS(uchar, unsigned char)
__KA_VECTORS(short, short) __KA_VECTORS(ushort, unsigned short)
__KA_VECTORS(int, int) __KA_VECTORS(uint, unsigned)
__KA_VECTORS(long, long) __KA_VECTORS(ulong, unsigned long)
__KA_VECTORS(longlong, long long) __KA_VECTORS(ulonglong, unsigned long long)
__KA_VECTORS(float, float) __KA_VECTORS(double, double)
#undef __KA_VECTORS

typedef struct dim3 { uint32_t x, y, z; } dim3;
typedef struct __half { unsigned short __x; } __half, half;
typedef struct __align__(4) __half2 { __half x, y; } __half2, half2;
typedef struct hip_bfloat16 { uint16_t data; } hip_bfloat16;
typedef float2 hipFloatComplex, hipComplex;
typedef double2 hipDoubleComplex;

#ifdef __cplusplus
#include "api.h"
#endif
