"""Turns optimised LLVM bitcode into an object file, in a process of its own.

Some limits show only while code is generated, such as the size of the stack. LLVM reports those by
ending the process, and llvmlite has no way to catch that.
"""

from __future__ import annotations

import re
import signal
import subprocess
import sys
from pathlib import Path

import llvmlite

TRIPLE = "amdgcn-amd-amdhsa"

# Redundant loads are gone by now, and GVN's search for them takes quadratic time.
_SCRIPT = f"""
import sys
sys.path.append(sys.argv[1])
import llvmlite.binding as llvm
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
llvm.set_option("", "-enable-gvn-memdep=0")
machine = llvm.Target.from_triple({TRIPLE!r}).create_target_machine(sys.argv[2], opt=3)
sys.stdout.buffer.write(machine.emit_object(llvm.parse_bitcode(sys.stdin.buffer.read())))
"""
_REASON = re.compile(r"(?:LLVM ERROR|error): (?:.*:\d+:\d+: )?(.*)")


class GenerationError(Exception):
    """LLVM gave up. The text is its reason."""


def object_file(bitcode: bytes, processor: str) -> bytes:
    packages = Path(llvmlite.__file__).parents[1]
    command = [sys.executable, "-I", "-S", "-c", _SCRIPT, str(packages), processor]
    done = subprocess.run(command, input=bitcode, capture_output=True)
    if done.returncode == 0:
        return done.stdout
    said = done.stderr.decode(errors="replace").strip()
    if found := _REASON.search(said):
        raise GenerationError(found[1])
    raise GenerationError(said.rpartition("\n")[2] or signal.strsignal(abs(done.returncode)))
