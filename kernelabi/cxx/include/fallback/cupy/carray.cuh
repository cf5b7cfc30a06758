// `CArray`, `CIndexer` and `float16` with the layouts of CuPy's. Kernels get them from here where
// CuPy is not installed, and so do those that the stand-in generates.
#pragma once

#include <math_constants.h>

#define CUPY_FOR(i, n)                                                                             \
    for (ptrdiff_t i = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; i < (n);                  \
         i += ptrdiff_t(blockDim.x) * gridDim.x)

class float16 {
    unsigned short bits_;

  public:
    float16() = default;
    template <class _Number>
    __device__ float16(_Number x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits_) : "f"(float(x))); }
    __device__ operator float() const {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits_));
        return x;
    }
    __device__ float16& operator+=(float x) { return *this = *this + x; }
    __device__ float16& operator-=(float x) { return *this = *this - x; }
    __device__ float16& operator*=(float x) { return *this = *this * x; }
    __device__ float16& operator/=(float x) { return *this = *this / x; }
};

template <class _Item, int _ndim, bool _c_contiguous = false, bool _use_32bit_indexing = false>
class CArray {
    _Item* data_;
    ptrdiff_t size_, shape_[_ndim], strides_[_ndim];

  public:
    static const int ndim = _ndim;
    typedef ptrdiff_t index_t;

    __device__ ptrdiff_t size() const { return size_; }
    __device__ const ptrdiff_t* shape() const { return shape_; }
    __device__ const ptrdiff_t* strides() const { return strides_; }
    __device__ _Item* data() const { return data_; }

    template <class _Index>
    __device__ _Item& operator[](const _Index (&index)[_ndim]) const {
        ptrdiff_t offset = 0;
        for (int axis = 0; axis < _ndim; ++axis) offset += index[axis] * strides_[axis];
        return *(_Item*)((char*)data_ + offset);
    }

    // Elements are counted in C order, whatever the strides.
    __device__ _Item& operator[](ptrdiff_t i) const {
        if (_c_contiguous) return data_[i];
        ptrdiff_t index[_ndim];
        for (int axis = _ndim - 1; axis > 0; i /= shape_[axis--]) index[axis] = i % shape_[axis];
        index[0] = i;
        return (*this)[index];
    }
};

template <int _ndim, bool _use_32bit_indexing = false>
class CIndexer {
    ptrdiff_t size_, shape_[_ndim], index_[_ndim];

  public:
    static const int ndim = _ndim;

    __device__ ptrdiff_t size() const { return size_; }
    __device__ auto get() const -> const ptrdiff_t (&)[_ndim] { return index_; }
    __device__ void set(ptrdiff_t i) {
        for (int axis = _ndim - 1; axis > 0; i /= shape_[axis--]) index_[axis] = i % shape_[axis];
        index_[0] = i;
    }
};

__device__ inline long long atomicAdd(long long* address, long long value) {
    return atomicAdd(reinterpret_cast<unsigned long long*>(address), value);
}
