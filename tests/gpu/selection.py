"""Which test files are worth running on a GPU. Run as a module, it prints them for a device."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# These launch nothing, or bring their own driver.
_NEEDS_NO_GPU = ("arrays", "devices/cuda", "dwarf", "fuzz", "nvidia", "ptx", "tools", "typelayout")
_NEEDS_NO_GPU += ("typing", "gpu/rehearsal", "amd", "devices/hip", "docs")
# The others are about PTX, or about libraries for CUDA.
_FOR_ANY_VENDOR = ("gpu", "runtime", "compiler", "lang", "stdlib")


def files(*parts):
    """The test files among or under these parts of `tests/`, in the order of the parts."""
    paths = (ROOT / "tests" / part for part in parts)
    found = (f for p in paths for f in ([p] if p.is_file() else sorted(p.rglob("test_*.py"))))
    return list(dict.fromkeys(file.relative_to(ROOT).as_posix() for file in found))


def behavioural():
    """All of them, and first those that launch the most kernels."""
    left_out = set(files(*_NEEDS_NO_GPU)) - set(files("tools/bindings"))
    ordered = files("gpu", "runtime", "compiler", "devices", "binaries", "tools/bindings", "")
    return [file for file in ordered if file not in left_out]


def for_device(name):
    if not name.startswith("hip"):
        return behavioural()
    return [file for file in behavioural() if file in files(*_FOR_ANY_VENDOR)]


if __name__ == "__main__":
    print(*for_device(sys.argv[1]))
