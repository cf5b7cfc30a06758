"""One hook for each library. A hook is imported only when the program imports its library.

A hook is a function `(module, session)` that returns a context manager, within which the library's
calls are verified.
"""

# This maps the name of a library's module to its hook, written as "module:function".
HOOKS: dict[str, str] = {
    "ctypes": "kernelabi.guard.hooks.ctypes_calls:hook",
    "cuda.core": "kernelabi.guard.hooks.cuda_core:hook",
    "cuda.core.graph": "kernelabi.guard.hooks.cuda_core:hook_graphs",
    "cupy": "kernelabi.guard.hooks.cupy:hook",
    "kernelabi.runtime.launch.submission": "kernelabi.guard.hooks.own_kernels:hook",
    "pycuda.compiler": "kernelabi.guard.hooks.pycuda:hook_compiler",
    "pycuda.driver": "kernelabi.guard.hooks.pycuda:hook_driver",
}
