"""Parses the names of NVIDIA's architectures, and decides which code a GPU can run.

Machine code runs on the later GPUs of its own major version, and PTX on all later ones. A target
such as "sm_90a" suits only that GPU, and "sm_100f" only the later ones of its family.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from kernelabi.artifact import Artifact

OLDEST = 75  # the oldest architecture that CUDA 13 compiles for
DEFAULT = "sm_80"  # It is never the machine's GPU, so that every machine gives one verdict.

_NAME = re.compile(r"(?:sm|compute|lto)_([1-9][0-9]{1,2})([af]?)")
_GROUPS = {
    "all": (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121),
    "all-major": (75, 80, 90, 100, 110, 120),
}


class Architecture(NamedTuple):
    number: int  # the 90 of "sm_90a", or 0 for a name of another form
    scope: str = ""  # the suffix "a" or "f", if any

    @property
    def real(self) -> str:
        return f"sm_{self.number}{self.scope}"

    @property
    def virtual(self) -> str:
        return f"compute_{self.number}{self.scope}"

    @property
    def is_supported(self) -> bool:
        return self.number >= OLDEST


def parse(name: str) -> Architecture:
    """Parses a real ("sm_80") or virtual ("compute_80") name. Any other gets the number 0."""
    found = _NAME.fullmatch(name)
    return Architecture(int(found[1]), found[2]) if found else Architecture(0)


def meant_by(name: str) -> list[str]:
    """Expands an `-arch` value to real architectures. A word such as "native" is kept."""
    found = [*map(Architecture, _GROUPS.get(name, ())), parse(name)]
    return [arch.real for arch in found if arch.number] or [name]


def raised_to_oldest(option: str) -> str:
    """Replaces each architecture in an option that CUDA 13 has dropped with its oldest."""

    def raised(found: re.Match[str]) -> str:
        return found[0].replace(found[1], str(max(int(found[1]), OLDEST)))

    return re.sub(rf"\b{_NAME.pattern}\b", raised, option)


def to_assemble(target: str) -> str:
    """Returns the oldest real architecture of CUDA 13 that runs PTX for `target`."""
    return max(parse(target), Architecture(OLDEST)).real


def runs_on(gpu: str, target: str, is_machine_code: bool) -> bool:
    (ours, _), (number, scope) = parse(gpu), parse(target)
    if scope == "a":
        return ours == number
    return number <= ours and (ours // 10 == number // 10 or not (scope or is_machine_code))


def best(gpu: str, artifacts: Iterable[Artifact]) -> Artifact | None:
    """Chooses an artifact as the driver does: machine code before PTX, then the newest."""
    ours = (each for each in artifacts if each.target.vendor == "nvidia")
    usable = (each for each in ours if runs_on(gpu, each.target.arch, each.format == "cubin"))
    return max(
        usable, key=lambda each: (each.format == "cubin", parse(each.target.arch)), default=None
    )
