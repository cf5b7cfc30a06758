"""Compiles HIP C++ with hiprtc, including files that were written for hipcc and have host code.

sources   tells whether a source is HIP
options   adapts the options of hipcc and nvcc
headers   what stands in for hipcc's headers, with the longer texts in include/
backend   passes a unit to hiprtc
pruning   leaves out the host code that still does not compile
compiler  puts those together
"""
