"""The devices that run compiled code: `cpu`, `cuda` and `hip`. The last two build on `gpu`.

`protocol` is all that the runtime knows of them. `plans` is the data of their fast paths, and
`textures` that of their textures.
"""
