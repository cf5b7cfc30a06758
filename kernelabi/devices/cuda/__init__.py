"""The CUDA device.

`wrapper` makes every driver call, and `failures` explains its errors. `memory` and `streams` list
the calls that `devices/gpu/` makes in a `context`. `device` adds `program` and `textures` to that,
and `fastpath/` repeats launches in machine code.
"""
