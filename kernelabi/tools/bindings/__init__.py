"""`kernelabi bindings`: a typed Python module for the kernels of C++, PTX or a GPU's binary.

names       C++ names as Python names, and text as literals
classes     layouts as annotations, and the classes that those need
kernels     signatures as `bind` declarations
document    the module as a whole
"""

from kernelabi.tools.bindings.document import generate

__all__ = ["generate"]
