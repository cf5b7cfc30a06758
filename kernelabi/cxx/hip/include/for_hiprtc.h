// What hipcc gives a source beyond hiprtc's header. With it most host code compiles, and so
// instantiates the kernel templates that it launches. No host function is ever emitted or called.
#pragma clang system_header
#include <algorithm>
#include <cassert>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <limits>
#include <new>
#include <string>
#include <type_traits>
#include <utility>
#include <math.h>

#include "api.h"

// hiprtc's header has the contents of these, which ROCm's further headers include.
#define HIP_INCLUDE_HIP_AMD_DETAIL_HIP_VECTOR_TYPES_H
#define HIP_INCLUDE_HIP_AMD_DETAIL_HOST_DEFINES_H

// hiprtc defines only the parts of the version, and none of these features. Types may test either.
#ifndef HIP_VERSION
#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000 + HIP_VERSION_PATCH)
#endif
#define __HIP_ARCH_HAS_3DGRID__ (1)
#define __HIP_ARCH_HAS_DOUBLES__ (1)
#define __HIP_ARCH_HAS_FLOAT_ATOMIC_ADD__ (1)
#define __HIP_ARCH_HAS_GLOBAL_FLOAT_ATOMIC_EXCH__ (1)
#define __HIP_ARCH_HAS_GLOBAL_INT32_ATOMICS__ (1)
#define __HIP_ARCH_HAS_GLOBAL_INT64_ATOMICS__ (1)
#define __HIP_ARCH_HAS_SHARED_FLOAT_ATOMIC_EXCH__ (1)
#define __HIP_ARCH_HAS_SHARED_INT32_ATOMICS__ (1)
#define __HIP_ARCH_HAS_SHARED_INT64_ATOMICS__ (1)
#define __HIP_ARCH_HAS_THREAD_FENCE_SYSTEM__ (1)
#define __HIP_ARCH_HAS_WARP_BALLOT__ (1)
#define __HIP_ARCH_HAS_WARP_SHUFFLE__ (1)
#define __HIP_ARCH_HAS_WARP_VOTE__ (1)
#define __HIP_ARCH_HAS_DYNAMIC_PARALLEL__ (0)
#define __HIP_ARCH_HAS_SURFACE_FUNCS__ (0)
#define __HIP_ARCH_HAS_SYNC_THREAD_EXT__ (0)
#define __HIP_ARCH_HAS_WARP_FUNNEL_SHIFT__ (0)

#ifndef __CLANG_CUDA_WRAPPERS_NEW
__device__ inline void* operator new(size_t __size) { return malloc(__size ? __size : 1); }
__device__ inline void* operator new[](size_t __size) { return operator new(__size); }
__device__ inline void* operator new(size_t, void* __place) noexcept { return __place; }
__device__ inline void* operator new[](size_t, void* __place) noexcept { return __place; }
__device__ inline void operator delete(void* __old) noexcept { if (__old) free(__old); }
__device__ inline void operator delete[](void* __old) noexcept { operator delete(__old); }
__device__ inline void operator delete(void* __old, size_t) noexcept { operator delete(__old); }
__device__ inline void operator delete[](void* __old, size_t) noexcept { operator delete(__old); }
#endif

#ifndef hipThreadIdx_x
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z
#endif

#define HIP_SYMBOL(variable) variable
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define __KA_LAUNCH(kernel, grid, block, bytes, stream, ...) \
    do { kernel<<<(grid), (block), (bytes), (stream)>>>(__VA_ARGS__); } while (0)
#define hipLaunchKernelGGL(kernel, ...) __KA_LAUNCH((kernel), __VA_ARGS__)

// Clang turns <<< >>> into a call of one of these.
extern "C" hipError_t __hipPushCallConfiguration(dim3, dim3, size_t = 0, hipStream_t = 0);
extern "C" hipError_t hipConfigureCall(dim3, dim3, size_t = 0, hipStream_t = 0);

// The body of a function that was left out. Device code cannot call it.
[[noreturn]] void __ka_left_out();

inline int min(int __a, int __b) { return __b < __a ? __b : __a; }
inline int max(int __a, int __b) { return __a < __b ? __b : __a; }

namespace __ka_api {
// It has only some of the real members. The virtual function keeps it from being measured.
struct hipDeviceProp_t {
    virtual void __is_only_a_stand_in();
    char name[256], gcnArchName[256];
    size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, maxSharedMemoryPerMultiProcessor;
    int major, minor, warpSize, multiProcessorCount, regsPerBlock, l2CacheSize, clockRate;
    int maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3];
    int memoryClockRate, memoryBusWidth, computeMode, integrated, managedMemory, cooperativeLaunch;
};

#define hipStreamDefault 0  // It is often passed for a stream.
// These have no values, so neither a type nor device code can depend on them.
extern const unsigned hipStreamNonBlocking, hipEventDefault, hipDeviceAttributeCooperativeLaunch,
    hipEventDisableTiming, hipHostMallocDefault, hipHostMallocMapped, hipHostRegisterDefault,
    hipMemAttachGlobal, hipDeviceAttributeWarpSize, hipDeviceAttributeMultiprocessorCount,
    hipDeviceAttributeMaxThreadsPerBlock, hipDeviceAttributeMaxSharedMemoryPerBlock,
    hipFuncAttributeMaxDynamicSharedMemorySize;

const char* hipGetErrorString(hipError_t);
const char* hipGetErrorName(hipError_t);

#define __KA_CALL(name) template <class... _A> hipError_t hip##name(_A...);
__KA_CALL(GetLastError) __KA_CALL(PeekAtLastError) __KA_CALL(GetDevice) __KA_CALL(SetDevice)
__KA_CALL(GetDeviceCount) __KA_CALL(GetDeviceProperties) __KA_CALL(DeviceGetAttribute)
__KA_CALL(DeviceSynchronize) __KA_CALL(DeviceReset) __KA_CALL(FuncSetAttribute)
__KA_CALL(Malloc) __KA_CALL(MallocAsync) __KA_CALL(MallocManaged) __KA_CALL(MallocPitch)
__KA_CALL(Free) __KA_CALL(FreeAsync) __KA_CALL(HostMalloc) __KA_CALL(HostFree)
__KA_CALL(HostRegister) __KA_CALL(HostUnregister) __KA_CALL(HostGetDevicePointer)
__KA_CALL(Memcpy) __KA_CALL(MemcpyAsync) __KA_CALL(Memcpy2D) __KA_CALL(MemcpyToSymbol)
__KA_CALL(MemcpyToSymbolAsync) __KA_CALL(MemcpyFromSymbol) __KA_CALL(GetSymbolAddress)
__KA_CALL(Memset) __KA_CALL(MemsetAsync) __KA_CALL(MemGetInfo) __KA_CALL(MemPrefetchAsync)
__KA_CALL(StreamCreate) __KA_CALL(StreamCreateWithFlags) __KA_CALL(StreamDestroy)
__KA_CALL(StreamSynchronize) __KA_CALL(StreamWaitEvent) __KA_CALL(EventCreate)
__KA_CALL(EventCreateWithFlags) __KA_CALL(EventDestroy) __KA_CALL(EventRecord)
__KA_CALL(EventSynchronize) __KA_CALL(EventElapsedTime) __KA_CALL(LaunchKernel)
__KA_CALL(LaunchCooperativeKernel) __KA_CALL(OccupancyMaxPotentialBlockSize)
__KA_CALL(OccupancyMaxActiveBlocksPerMultiprocessor)
#undef __KA_CALL
}
