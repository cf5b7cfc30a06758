"""Which code a GPU can run.

Machine code runs on the later GPUs of its own major version, and PTX on all later ones. A target
such as "sm_90a" suits just that GPU, and "sm_100f" just the later ones of its family.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from kernelabi.artifact import Artifact

_TARGET = re.compile(r"sm_(\d{1,9})([af]?)")


def split(target: str) -> tuple[int, str]:
    """The 90 and the "a" of "sm_90a". A name of another form counts as 0."""
    found = _TARGET.fullmatch(target)
    return (int(found[1]), found[2]) if found else (0, "")


def runs_on(gpu: str, target: str, is_machine_code: bool) -> bool:
    (ours, _), (number, scope) = split(gpu), split(target)
    if scope == "a":
        return ours == number
    return number <= ours and (ours // 10 == number // 10 or not (scope or is_machine_code))


def best(gpu: str, artifacts: Iterable[Artifact]) -> Artifact | None:
    """As the driver chooses: machine code before PTX, and the newest target of either."""
    usable = (each for each in artifacts if runs_on(gpu, each.target, each.format == "cubin"))
    return max(usable, key=lambda each: (each.format == "cubin", split(each.target)), default=None)
