// CuPy's header of this name has a few of the constants of CUDA's.
#pragma once

#include <math_constants.h>
