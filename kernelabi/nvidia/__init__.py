"""NVIDIA's compilers, assembler and binary formats.

nvrtc, nvcc       run the two C++ compilers
standard_headers  stand-ins for the standard headers that NVRTC lacks
toolkit           finds CUDA's programs and headers, and tells those from the user's
libdevice         the maths that Python kernels call
options, effects  parse compiler options, and tell which of them affect types
assemble, ptxas   turn PTX into a cubin
ptxas_options     carries the assembler's options inside PTX
refusals, lints   trace the assembler's errors and costs to source lines
cubin, fatbin     the two binary formats
targets           the names of architectures, and which code a GPU can run
"""
