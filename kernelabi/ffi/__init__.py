"""Holds ctypes and cffi prototypes and calls to the C functions that they reach."""
