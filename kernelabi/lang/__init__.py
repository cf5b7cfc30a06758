"""What kernels are written with. Nothing here compiles or launches.

typesystem/                     the types of a kernel's values, and the annotations that name them
structs, templates, vectors     those types as Python classes
cells                           their values in host memory
intrinsics, atomic, warp, math  the functions that the compiler recognises
algorithms, rounding            library functions that are written in the kernel language
functions, host_calls           `@function`, and what calling one on the host does
definitions, sources, variables the functions and arrays that the compiler is given
"""
