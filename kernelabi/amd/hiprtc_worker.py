"""A program that runs hiprtc once: `hiprtc_worker.py LIBRARY SOURCE OUTPUT FLAGS`.

FLAGS is a file with a NUL after each flag. The log goes to standard output. This imports nothing of
kernelabi, so that it starts at once and no other LLVM or libstdc++ is loaded before ROCm's.
"""

import sys
from pathlib import Path

REFUSED, UNLOADABLE = 3, 4  # its exit statuses


def main(library: str, source: str, output: str, flags: str) -> int:
    import ctypes  # The process that starts this one imports it only for the statuses.

    try:
        hiprtc = ctypes.CDLL(library)
    except OSError as error:
        print(error)
        return UNLOADABLE

    def result(name: str) -> bytes:
        hiprtc[f"hiprtcGet{name}Size"](program, ctypes.byref(size := ctypes.c_size_t()))
        buffer = ctypes.create_string_buffer(size.value + 1)
        hiprtc[f"hiprtcGet{name}"](program, buffer)
        return buffer.raw[: size.value]

    words, program = Path(flags).read_bytes().split(b"\0")[:-1], ctypes.c_void_p()
    text, arguments = Path(source).read_bytes(), (ctypes.c_char_p * len(words))(*words)
    status = hiprtc.hiprtcCreateProgram(ctypes.byref(program), text, b"source.hip", 0, None, None)
    if status or hiprtc.hiprtcCompileProgram(program, len(words), arguments):
        sys.stdout.buffer.write(result("ProgramLog").rstrip(b"\0") if program else b"")
        return REFUSED
    Path(output).write_bytes(result("Bitcode" if b"-fgpu-rdc" in words else "Code"))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
