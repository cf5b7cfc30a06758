"""AMD's architectures, tools and code objects.

targets              the names of architectures, and which code a GPU can run
code_object, bundle  the binary formats
lints                the costs that a kernel's metadata shows
hiprtc               compiles HIP C++, in the process that `hiprtc_worker` is
rocm                 finds ROCm's files
device_libraries     the bitcode that Python kernels call
generator, linker    turn bitcode into a code object
"""
