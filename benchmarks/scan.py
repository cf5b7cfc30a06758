"""`kernelabi check` with no settings: cold, unchanged, and on ten times the files.

The generated project has a header, a source and a module of ctypes for each of its parts, with ten
functions and a struct in each. Folders of real projects may be given as arguments. Every time is
that of a whole process.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PARTS, FUNCTIONS = 10, 10

HEADER = """\
#include <cstddef>
struct Cell{n} {{ int id; double heat; }};
"""
DECLARATION = 'extern "C" double part{n}_{k}(const Cell{n}* cells, size_t count, float rate)'
MODULE = """\
from ctypes import *
lib = CDLL("libparts.so")
class Cell{n}(Structure):
    _fields_ = [("id", c_int), ("heat", c_double)]
"""
BINDING = """
def part{n}_{k}(cells, rate):
    lib.part{n}_{k}.argtypes = [POINTER(Cell{n}), c_size_t, c_float]
    lib.part{n}_{k}.restype = c_double
    return lib.part{n}_{k}(cells, len(cells), rate)
"""


def generate(folder: Path, parts: int) -> Path:
    for name in ("include", "src", "python"):
        (folder / name).mkdir(parents=True)
    for n in range(parts):
        declared = [DECLARATION.format(n=n, k=k) for k in range(FUNCTIONS)]
        bindings = (BINDING.format(n=n, k=k) for k in range(FUNCTIONS))
        files = {
            f"include/part{n}.h": HEADER.format(n=n) + "".join(f"{d};\n" for d in declared),
            f"src/part{n}.cpp": f'#include "part{n}.h"\n'
            + "".join(f"{d} {{ return cells[count].heat * rate; }}\n" for d in declared),
            f"python/part{n}.py": MODULE.format(n=n) + "".join(bindings),
        }
        for name, text in files.items():
            (folder / name).write_text(text)
    return folder


def measure(name: str, folder: Path, scratch: Path, cold_runs: int) -> tuple[float, float]:
    """The best cold time and the best unchanged one."""

    def seconds(cache: str) -> float:
        environment = os.environ | {
            "KERNELABI_CACHE_DIR": cache,
            "PYTHONDONTWRITEBYTECODE": "",  # an installed package has its bytecode
            "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
        }
        command, start = [sys.executable, "-m", "kernelabi", "check", "."], time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode < 2 and "Compared" in done.stdout, done.stdout + done.stderr
        return time.perf_counter() - start

    caches = [tempfile.mkdtemp(dir=scratch) for _ in range(cold_runs)]
    cold, unchanged = min(map(seconds, caches)), min(seconds(caches[0]) for _ in range(3))
    print(f"{name:<24}{cold:7.2f} s cold {unchanged:7.2f} s unchanged")
    return cold, unchanged


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        small, large = (
            measure(f"{3 * parts} files", generate(scratch / str(parts), parts), scratch, runs)
            for parts, runs in ((PARTS, 3), (10 * PARTS, 1))
        )
        ratios = [f"{more / less:.1f}" for more, less in zip(large, small, strict=True)]
        print(
            f"ten times the files: {ratios[0]} x cold, {ratios[1]} x unchanged; target: at most 11"
        )
        for folder in map(Path, sys.argv[1:]):
            measure(folder.name, folder, scratch, 1)


if __name__ == "__main__":
    main()
