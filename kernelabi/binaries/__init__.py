"""Reads and writes cubins, fatbins and code objects, and finds the kernels in shared libraries.

files   recognises, reads and writes the files
tables  reads the layout tables for all of a binary's targets
costs   finds the registers and memory that kernels use
debug   describes kernels that have no table, from the DWARF of a debug build
"""
