"""What `check` compares by itself: all that a project's Python says of its native code.

selection   which files go to the device compiler, or are imported
run         the order of the work, behind the disk cache
functions   ctypes and cffi prototypes and calls, against C functions
examples    real types and arguments, for what the scanner knows of them
mirrors     Structures, dtypes and cffi structs, against the native types of their names
launches    CuPy, PyCUDA and cuda.core launches, against kernels in strings
choices     which of several native declarations one is held to
tally       what was compared, found wrong and left out
"""
