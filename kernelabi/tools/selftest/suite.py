"""Every check by its name in the report. The plainest come first."""

from __future__ import annotations

from kernelabi.tools.selftest import cuda_cpp, launching, libraries, python
from kernelabi.tools.selftest.results import Check

CHECKS: dict[str, Check] = {
    "C++: numbers and pointers": cuda_cpp.numbers,
    "C++: structs by value": cuda_cpp.structs,
    "C++: 60 KB of shared memory": cuda_cpp.shared_memory,
    "C++: atomics": cuda_cpp.atomics,
    "C++: warp operations": cuda_cpp.warps,
    "C++: maths": cuda_cpp.maths,
    "C++: printf": cuda_cpp.printing,
    "C++: variables": cuda_cpp.variables,
    "C++: templates": cuda_cpp.templates,
    "C++: textures and surfaces": cuda_cpp.textures,
    "C++: a cooperative launch": cuda_cpp.cooperation,
    "Python: numbers and structs": python.values,
    "Python: arrays and strings": python.arrays,
    "Python: 60 KB of shared memory": python.shared_memory,
    "Python: atomics and warps": python.atomics_and_warps,
    "Python: index spaces": python.index_spaces,
    "Python: a cooperative launch": python.cooperation,
    "Python: maths": python.maths,
    "Python: print": python.printing,
    "Python: variables and generics": python.variables_and_generics,
    "Linking C++ and Python": python.linking,
    "Host, pinned and managed arrays": launching.memory,
    "Filling and assigning": launching.assignment,
    "Streams and events": launching.streams,
    "Graphs": launching.graphs,
    "The native launch path": launching.native_path,
    "Cubins and fatbins": launching.binaries,
    "Faults of many threads at once": python.faults,
    "CuPy's arrays": libraries.cupy_arrays,
    "PyTorch's tensors": libraries.torch_tensors,
}
