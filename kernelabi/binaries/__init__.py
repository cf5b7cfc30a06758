"""Cubins, fatbins and the kernels inside shared libraries.

files   which files are binaries; reading and writing them
tables  what the code in one says of itself, for all its targets at once
costs   registers and memory
debug   the types of kernels that have no table, from the DWARF of a `-G` build
"""
