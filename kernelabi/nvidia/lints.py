"""Lints for costs that a kernel's source does not show, such as spills and double precision.

ptxas reports PTX lines and functions. The call graph maps those to the kernels that are affected,
and `.loc` directives map them to lines of the source.
"""

from __future__ import annotations

import difflib
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernelabi.errors import CompileError, LintWarning
from kernelabi.findings import LEVELS, Level
from kernelabi.nvidia import targets, toolkit
from kernelabi.nvidia.assemble import Frame, Rejected, assemble
from kernelabi.ptx import syntax
from kernelabi.ptx.link import stubbed
from kernelabi.ptx.parser import parse
from kernelabi.ptx.syntax import Function, Instruction

_DOUBLE_PRECISION = re.compile(r"input, line (\d+); warning : Program is doing double precision")
_COPIES = ("ld", "st", "mov", "selp")
# sinf, cosf and tanf use this one double to reduce a huge argument.
_RANGE_REDUCTION = syntax.Float(0x3BF921FB54442D19, 64)

_DOUBLES = (
    "This computes in double precision, which most GPUs do many times slower. "
    "Look for a literal, a variable or a function that is 64-bit."
)
_LOCAL = (
    "Each thread keeps {0.size} bytes in local memory, which is as slow as global memory. "
    "The usual causes are an array indexed by a variable, and spills."
)
_SPILLS = (
    "Registers spill to local memory: {0.spill_stores} bytes of stores and {0.spill_loads} of "
    "loads. Keep fewer values alive, or allow more registers."
)
_UNBOUNDED = (
    "The stack has no bound, because of recursion, an indirect call or alloca. "
    "A thread that overflows it corrupts memory."
)


@dataclass(frozen=True)
class Lint:
    lint: str
    entry: str
    file: str | None  # None in PTX without line information
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.entry if self.file is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message} [{self.lint}]"


def find(ptx: str, arch: str | None = None) -> list[Lint]:
    """Runs every lint on every kernel, assembled for `arch` or for the PTX's own target."""
    program = _program(ptx, arch)
    findings = (
        Lint(lint, entry.name, *program.place(culprit), message)
        for entry in program.module.entries.values()
        for lint, detect in _DETECTORS.items()
        for culprit, message in detect(program, entry)
    )
    return list(dict.fromkeys(findings))


def validate(levels: Mapping[str, str]) -> dict[str, Level]:
    """Raises `ValueError` unless `levels` is like {"double-precision": "deny"}."""
    if not isinstance(levels, Mapping):
        raise ValueError(f'Lints are given as {{"double-precision": "deny"}}, not as {levels!r}')
    for lint, level in levels.items():
        if lint not in LINTS:
            close = difflib.get_close_matches(str(lint), LINTS, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The lints are {', '.join(LINTS)}."
            raise ValueError(f"There is no lint {lint!r}. {hint}")
        if level not in LEVELS:
            raise ValueError(f"The level of {lint} is one of {', '.join(LEVELS)}, not {level!r}")
    return {lint: LEVELS[LEVELS.index(level)] for lint, level in levels.items()}


def enforce(ptx: str, levels: Mapping[str, str], arch: str | None = None) -> None:
    """Warns with `LintWarning` or raises `CompileError`. A lint that is not named is allowed."""
    levels = validate(levels)
    if set(levels.values()) - {"allow"}:
        report(find(ptx, arch), levels)


def report(findings: Sequence[Lint], levels: Mapping[str, str]) -> None:
    for finding in findings:
        if levels.get(finding.lint) == "warn":
            warnings.warn(str(finding), LintWarning, stacklevel=2)
    if denied := [finding for finding in findings if levels.get(finding.lint) == "deny"]:
        raise CompileError("\n".join(map(str, denied)), file=denied[0].file, line=denied[0].line)


class _Program:
    """A parsed PTX module, together with the assembler's report on it."""

    def __init__(self, ptx: str, arch: str | None) -> None:
        self.module = parse(ptx)
        self.assembly = assemble(ptx, arch or targets.to_assemble(self.module.target))
        self.mentions_alloca = "alloca." in ptx
        self._mentions: dict[str, list[str]] = {}
        lines = set(map(int, _DOUBLE_PRECISION.findall(self.assembly.log)))
        starts = [found.end() for found in re.finditer(r"(?m)^[ \t{]*", ptx)] if lines else []
        self.double_positions = {starts[line - 1] for line in lines}

    def reach(self, function: Function) -> list[Function]:
        """Returns `function` and every function that it may call."""
        if len(self.module.functions) == len(self.module.entries):
            return [function]  # This avoids parsing its body.
        names, seen = [function.name], {function.name}
        for name in names:
            new = [mentioned for mentioned in self._mentioned(name) if mentioned not in seen]
            names += new
            seen.update(new)
        return [self.module.functions[name] for name in names if name in self.module.functions]

    def place(self, culprit: Instruction | None) -> tuple[str | None, int | None]:
        """Returns the innermost source line of an instruction that is in the user's code."""
        location = toolkit.users_location(self.module.files, culprit.location if culprit else None)
        if not location or not location.line:
            return None, None
        return self.module.files.get(location.file), location.line

    def _mentioned(self, name: str) -> list[str]:
        """Lists the symbols used by a function, or by a variable such as a function table."""
        if name not in self._mentions:
            functions, variables = self.module.functions, self.module.variables
            if name in functions:
                names = [n for i in functions[name].instructions() for n in _names(i)]
            else:
                names = [reference.symbol for reference in variables[name].references]
            self._mentions[name] = [
                n for n in dict.fromkeys(names) if n in functions or n in variables
            ]
        return self._mentions[name]


def _program(ptx: str, arch: str | None) -> _Program:
    try:
        return _Program(ptx, arch)
    except Rejected:  # Other files may define what it lacks.
        return _Program(stubbed(ptx), arch)


Detected = Iterator[tuple[Instruction | None, str]]


def _double_precision(program: _Program, entry: Function) -> Detected:
    by_place = defaultdict(list)
    for function in program.reach(entry) if program.double_positions else []:
        for instruction in function.instructions():
            by_place[program.place(instruction)].append(instruction)
    for instructions in by_place.values():
        doubles = [
            i
            for i in instructions
            if i.span.start in program.double_positions and i.opcode not in _COPIES
        ]
        # The user cannot avoid the conversions inside printf and sinf.
        if any(_RANGE_REDUCTION in i.operands or "vprintf" in _names(i) for i in instructions):
            doubles = [
                i for i in doubles if i.opcode != "cvt" and _RANGE_REDUCTION not in i.operands
            ]
        if doubles:
            yield doubles[0], _DOUBLES


def _local_memory(program: _Program, entry: Function) -> Detected:
    for function, frame in _frames(program, entry):
        if frame.size:
            # A frame may hold the arrays of the function's callees.
            code = [i for each in program.reach(function) for i in each.instructions()]
            accesses = (i for i in code if "local" in i.modifiers and i.opcode != "cvta")
            yield _first(accesses) or _first(code), _LOCAL.format(frame)


def _register_spills(program: _Program, entry: Function) -> Detected:
    for function, frame in _frames(program, entry):
        if frame.spill_stores or frame.spill_loads:
            yield _first(function.instructions()), _SPILLS.format(frame)


def _dynamic_stack(program: _Program, entry: Function) -> Detected:
    # Not every ptxas reports recursion and alloca in a whole program, so look for them too.
    is_reported = entry.name in program.assembly.dynamic_stacks
    if not (is_reported or program.mentions_alloca or _frames(program, entry)):
        return

    def is_unbounded(caller: Function, instruction: Instruction) -> bool:
        if instruction.opcode != "call":
            return instruction.opcode == "alloca"
        callee = program.module.functions.get(_names(instruction)[0])
        return is_reported if callee is None else any(f is caller for f in program.reach(callee))

    culprits = [i for f in program.reach(entry) for i in f.instructions() if is_unbounded(f, i)]
    if culprits or is_reported:
        yield _first(culprits) or _first(entry.instructions()), _UNBOUNDED


def _frames(program: _Program, entry: Function) -> list[tuple[Function, Frame]]:
    frames = program.assembly.frames[entry.name]
    if not any(frame.size for frame in frames.values()):
        return []
    return [(f, frames[f.name]) for f in program.reach(entry) if f.name in frames]


def _first(instructions: Iterable[Instruction]) -> Instruction | None:
    return next((i for i in instructions if i.location and i.location.line), None)


def _names(instruction: Instruction) -> list[str]:
    """Lists an instruction's symbols and registers, outside lists. A callee comes first."""
    names = (
        operand.base if isinstance(operand, syntax.Address) else operand.name
        for operand in instruction.operands
        if isinstance(operand, syntax.Name | syntax.Offset | syntax.Address)
    )
    return list(filter(None, names))


_DETECTORS: dict[str, Callable[[_Program, Function], Detected]] = {
    "double-precision": _double_precision,
    "local-memory": _local_memory,
    "register-spills": _register_spills,
    "dynamic-stack": _dynamic_stack,
}
LINTS = tuple(_DETECTORS)
