"""The kernel lints for AMD's code, from what its metadata says about each kernel."""

from __future__ import annotations

from collections.abc import Iterator

from kernelabi.amd.code_object import KernelMetadata

UNSEEN = "double-precision"  # The metadata does not tell.
WHY_UNSEEN = f"the lint `{UNSEEN}` does not read code for AMD's GPUs"


def costs(kernel: KernelMetadata) -> Iterator[tuple[str, str]]:
    """Yields the name and the message of each lint that applies."""
    if kernel.stack_bytes:
        yield "local-memory", f"Each thread keeps {kernel.stack_bytes} bytes in local memory."
    if kernel.vector_spills:  # Scalar registers spill to vector ones, which is cheap.
        yield "register-spills", f"{kernel.vector_spills} vector registers spill."
    if kernel.dynamic_stack:
        yield "dynamic-stack", "The stack has no bound, because of recursion or an indirect call."
