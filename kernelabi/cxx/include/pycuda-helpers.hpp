// PyCUDA's header of this name reads doubles and complex numbers from texture references, which
// CUDA 12 removed. What remains of use is its types, and the complex numbers that it includes.
#pragma once

#include "pycuda-complex.hpp"

typedef float fp_tex_float;
typedef int2 fp_tex_double;
typedef uint2 fp_tex_cfloat;
typedef int4 fp_tex_cdouble;
