"""The stand-in for PyCUDA. This table says where each of its modules gets its names."""

_DRIVER = ("pycuda.contexts", "pycuda.errors", "pycuda.transfers", "pycuda.functions")

MODULES: dict[str, tuple[str, ...]] = {
    "pycuda": ("pycuda.version",),
    "pycuda._driver": _DRIVER,
    "pycuda.characterize": ("pycuda.tools",),
    "pycuda.compiler": ("pycuda.compiler",),
    "pycuda.cumath": ("pycuda.cumath", "pycuda.cumath:from_numpy"),
    "pycuda.curandom": ("pycuda.curandom",),
    "pycuda.driver": _DRIVER,
    "pycuda.elementwise": ("pycuda.elementwise",),
    "pycuda.gpuarray": ("pycuda.gpuarray", "pycuda.routines"),
    "pycuda.reduction": ("pycuda.elementwise",),
    "pycuda.scan": ("pycuda.elementwise",),
    "pycuda.tools": ("pycuda.tools",),
}

# Importing these does something. Each function gives the module's names.
ON_IMPORT = dict.fromkeys(("pycuda.autoinit", "pycuda.autoprimaryctx"), "pycuda.tools:_autoinit")
