"""What code is compiled for. A name such as "sm_90" or "gfx942" becomes a `Target` on entry."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

# AMD's wavefronts have 64 lanes before generation 10, and 32 from then on.
_WIDE = re.compile(r"gfx[6-9]")


@dataclass(frozen=True)
class Target:
    vendor: Literal["nvidia", "amd"]
    arch: str  # as the vendor's tools name it. They also decide whether it exists
    warp_size: int

    @classmethod
    def named(cls, arch: str) -> Target:
        if isinstance(arch, str) and arch.startswith("gfx"):
            return cls("amd", arch, 64 if _WIDE.match(arch) else 32)
        return cls("nvidia", arch, 32)

    def __str__(self) -> str:
        return self.arch


def of_vendor(vendor: str, architectures: Iterable[str]) -> tuple[str, ...]:
    return tuple(each for each in architectures if Target.named(each).vendor == vendor)
