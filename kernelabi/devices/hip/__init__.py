"""The HIP device, for AMD's GPUs.

`library` loads AMD's runtime under its binding. `wrapper` makes every call to it, and `failures`
explains its errors. `calls` lists those that `devices/gpu/` makes in a `context`, and `device` adds
`program` to that. There is no fast path, and there are no textures or graphs.
"""
