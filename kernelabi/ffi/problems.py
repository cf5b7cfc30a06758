"""What the rules find, and how it is put into words."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kernelabi.abi import causes
from typelayout import Difference, Layout
from typelayout.printing import side_by_side

# An error changes or can lose a value. A warning only happens to work. A note was not compared.
Severity = Literal["error", "warning", "note"]

_WIDTH = 96
_SIDES = {
    "on the host": "in Python",
    "on the device": "in C",
    "the host": "Python",
    "the device": "C",
    "the kernel": "C",
}
_SIDE = re.compile("|".join([r"`[^`]*`", *_SIDES]), re.IGNORECASE)


@dataclass(frozen=True)
class Problem:
    severity: Severity
    message: str  # its first line stands alone
    position: int | None = None  # of the argument; None for the count and the result
    differences: Sequence[Difference] = field(default=(), compare=False)


class Mismatch(NamedTuple):
    """What a rule says of one value. Where structs differ, it holds them too."""

    severity: Severity
    reason: str  # a clause
    layouts: tuple[Layout, Layout] | None = None
    differences: Sequence[Difference] = ()

    @classmethod
    def of_layouts(
        cls, host: Layout, native: Layout, differences: Sequence[Difference]
    ) -> Mismatch:
        return cls("error", _reworded(str(differences[0])), (host, native), differences)

    def problem(self, facts: str, fix: str, position: int | None = None) -> Problem:
        """`facts` name the function, and say what each side has."""
        if self.severity == "note":
            return Problem("note", f"{facts}, which was not compared: {self.reason}.", position)
        paragraphs = [f"{facts}: {self.reason}."]
        if self.layouts:
            picture = side_by_side(*self.layouts, self.differences, ("Python", "C"))
            cause = _reworded(causes.explain(*self.layouts, self.differences))
            paragraphs += [textwrap.indent(picture, "  "), textwrap.fill(f"Cause: {cause}", _WIDTH)]
        message = "\n\n".join([*paragraphs, f"Fix: {fix}"])
        return Problem(self.severity, message, position, self.differences)


def _reworded(text: str) -> str:
    """Words about a host and a device, for Python and C. Quoted names stay as they are."""
    return _SIDE.sub(lambda found: _SIDES.get(found[0].lower(), found[0]), text)
