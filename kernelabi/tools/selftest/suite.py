"""Every check by its name in the report. The plainest come first."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from kernelabi.tools.selftest import cuda_cpp, launching, libraries, python
from kernelabi.tools.selftest.results import Check, NotApplicableError, Result, is_on_amd

libraries.import_what_must_come_first()


def _unless_on_amd(reason: str, check: Check) -> Check:
    def guarded() -> Iterator[Result | str]:
        if is_on_amd():
            raise NotApplicableError(reason)
        return check()

    return guarded


_in_cuda_cpp = functools.partial(_unless_on_amd, "This check's source is for CUDA alone.")

CHECKS: dict[str, Check] = {
    "C++: numbers and pointers": _in_cuda_cpp(cuda_cpp.numbers),
    "C++: structs by value": _in_cuda_cpp(cuda_cpp.structs),
    "C++: 60 KB of shared memory": _in_cuda_cpp(cuda_cpp.shared_memory),
    "C++: atomics": _in_cuda_cpp(cuda_cpp.atomics),
    "C++: warp operations": _in_cuda_cpp(cuda_cpp.warps),
    "C++: maths": _in_cuda_cpp(cuda_cpp.maths),
    "C++: printf": _in_cuda_cpp(cuda_cpp.printing),
    "C++: variables": _in_cuda_cpp(cuda_cpp.variables),
    "C++: templates": _in_cuda_cpp(cuda_cpp.templates),
    "C++: textures and surfaces": _in_cuda_cpp(cuda_cpp.textures),
    "C++: a cooperative launch": _in_cuda_cpp(cuda_cpp.cooperation),
    "C++: a source for either vendor": launching.either_vendor,
    "Python: numbers and structs": python.values,
    "Python: arrays and strings": python.arrays,
    "Python: 60 KB of shared memory": python.shared_memory,
    "Python: atomics and warps": python.atomics_and_warps,
    "Python: index spaces": python.index_spaces,
    "Python: a cooperative launch": python.cooperation,
    "Python: maths": python.maths,
    "Python: print": python.printing,
    "Python: variables and generics": python.variables_and_generics,
    "Linking C++ and Python": _in_cuda_cpp(python.linking),
    "Host, pinned and managed arrays": launching.memory,
    "Filling and assigning": launching.assignment,
    "Streams and events": launching.streams,
    "Graphs": _unless_on_amd("The HIP device has no graphs.", launching.graphs),
    "The native launch path": _unless_on_amd(
        "On HIP, every launch takes the Python path.", launching.native_path
    ),
    "Saved binaries": launching.binaries,
    "Faults of many threads at once": python.faults,
    "CuPy's arrays": libraries.cupy_arrays,
    "PyTorch's tensors": libraries.torch_tensors,
}
