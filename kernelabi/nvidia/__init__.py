"""NVIDIA's machine code.

assemble, lints  PTX to a cubin, and what the assembler notices on the way
cubin, fatbin    the two binary formats
targets          which code a GPU can run
"""
