"""Parses the names of AMD's architectures, and decides which code a GPU can run.

A name is a processor, and then any features that are switched on or off, as in "gfx90a:xnack-".
Code runs only on its own processor. It suits both settings of a feature that it does not name.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from kernelabi.artifact import Artifact

PROCESSORS = ("gfx90a", "gfx942", "gfx1100")  # Python kernels are compiled for these.
DEFAULT = "gfx942"  # for HIP C++ that names no GPU. It is never the machine's own.

_NAME = re.compile(r"(gfx[1-9][0-9]{1,2}[0-9a-f])((?::(?:sramecc|xnack)[+-])*)")


class TargetId(NamedTuple):
    processor: str  # such as "gfx90a", or "" for a name of another form
    features: frozenset[str] = frozenset()  # such as "xnack-"


def parse(name: str) -> TargetId:
    found = _NAME.fullmatch(name)
    return TargetId(found[1], frozenset(found[2].split(":")[1:])) if found else TargetId("")


def runs_on(gpu: str, target: str) -> bool:
    ours, wanted = parse(gpu), parse(target)
    return ours.processor == wanted.processor != "" and wanted.features <= ours.features


def best(gpu: str, artifacts: Iterable[Artifact]) -> Artifact | None:
    """Chooses the code object that the GPU can run and that names the most features."""
    usable = (each for each in artifacts if runs_on(gpu, each.target.arch))
    return max(usable, key=lambda each: len(parse(each.target.arch).features), default=None)
