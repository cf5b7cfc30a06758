"""One hook for each library. Neither is imported until the program imports the library.

A hook is a function `(module, session)` that gives a context manager, within which the library's
calls are verified.
"""

# From the name of a library's module to its hook, as "module:function".
HOOKS: dict[str, str] = {
    "ctypes": "kernelabi.guard.hooks.ctypes_calls:hook",
    "cuda.core": "kernelabi.guard.hooks.cuda_core:hook",
    "cuda.core.graph": "kernelabi.guard.hooks.cuda_core:hook_graphs",
    "cupy": "kernelabi.guard.hooks.cupy:hook",
    "multiprocessing.spawn": "kernelabi.guard.hooks.multiprocessing:hook",
    "pycuda.compiler": "kernelabi.guard.hooks.pycuda:hook_compiler",
    "pycuda.driver": "kernelabi.guard.hooks.pycuda:hook_driver",
}
