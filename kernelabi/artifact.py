"""Compiled code for one target: what a binary holds, and what a device chooses from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from kernelabi.target import Target

Format = Literal["ptx", "cubin", "hsaco"]  # The last is AMD's code object.


@dataclass(frozen=True)
class Artifact:
    format: Format
    target: Target
    data: bytes = field(repr=False)

    @classmethod
    def of_ptx(cls, text: str, arch: str) -> Artifact:
        return cls("ptx", Target.named(arch), text.encode(errors="surrogateescape"))

    @property
    def text(self) -> str:
        return self.data.decode(errors="surrogateescape")

    def __str__(self) -> str:
        return f"{'PTX' if self.format == 'ptx' else 'machine code'} for {self.target}"
