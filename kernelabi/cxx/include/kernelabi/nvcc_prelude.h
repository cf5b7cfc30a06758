// nvcc reads much of the C library before any source, and kernels written for it use those names
// with no #include. This gives them to NVRTC too.
#pragma once

#ifdef __CUDACC_RTC__
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;  // as libcu++ has it under NVRTC
#endif
