"""Reads the declarations of a debug build, and the answers to its probes.

The layout reader asks about each struct and enum that it meets. If no probe has covered one yet, an
expression for the type is added to `wanted`, and `read_with_probes` compiles again.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import TypeVar

from kernelabi import watching
from kernelabi.artifact import Artifact
from kernelabi.cxx.measuring import probes
from kernelabi.dwarf import sections, symbols
from kernelabi.dwarf.entries import Die, Tree
from kernelabi.dwarf.layouts import (
    CompilerFacts,
    LayoutReader,
    ProbedFacts,
    TypeExpressions,
    lengths,
    name_of,
)
from kernelabi.errors import UnsupportedError

T = TypeVar("T")

# Each level of structs that are only pointed to costs a compile. Deeper targets stay opaque.
MAX_COMPILES = 16

_UNANSWERED = (
    "The compiler's debug information does not answer kernelabi's questions about alignments, so "
    "no layout from it could be trusted. Use a compiler of CUDA 12.8 to 13 or of ROCm 6, on a "
    "system that has libstdc++. `kernelabi doctor` shows which compilers are in use."
)


def read_with_probes(asked: probes.Probes, first: Iterable[str], read: Callable[[Reader], T]) -> T:
    """Calls `read` on successive debug builds, until it needs no further probes."""
    wanted = [*first, *asked.likely_members()]
    for _ in range(MAX_COMPILES):
        reader = Reader(asked.ask(wanted), asked)
        result = read(reader)
        wanted = reader.wanted
        if not wanted:
            break
    return result


class Reader(CompilerFacts):
    def __init__(self, build: Artifact, asked: probes.Probes) -> None:
        self.build = build
        self.wanted: list[str] = []
        self.layout = LayoutReader(self).layout
        self._asked = asked
        self._declarations: dict[str, Die] = {}
        self._facts: dict[int, ProbedFacts] = {}
        self._numbered: dict[str, Die] = {}
        self._typedef_names: dict[int, str] = {}
        self.restore_names = asked.restore_names
        tree = Tree(sections.of_artifact(build, "the debug build"), self.restore_names)
        known = None
        # CUDA's compilers name a struct after its typedef themselves.
        typedefs = ["typedef"] * (build.format == "hsaco")
        for die in tree.in_namespaces("subprogram", "variable", "structure_type", *typedefs):
            if die.tag == "typedef":
                self._typedef_names.setdefault(die.type.offset, die.name)
                continue
            if die.tag != "structure_type":
                symbol = symbols.stable(die.symbol)
                if symbol not in self._declarations or not die.get("declaration"):
                    self._declarations[symbol] = die
                continue
            name = symbols.demangle(die.name) if die.size else ""  # CUDA 12 mangles it.
            if name.startswith(probes.FACTS):
                self._note(die)
            elif name.startswith(probes.NUMBERED):
                self._numbered[name.partition(",")[0]] = next(die.children("member")).type
            elif name == probes.KNOWN:
                known = die
        answer = known and self._facts.get(known.offset)
        if not answer or answer.align != probes.KNOWN_ALIGNMENT:
            watching.forbid_caching()
            raise UnsupportedError(_UNANSWERED)

    def declaration(self, symbol: str) -> Die | None:
        """Finds a function or variable by its symbol in any compile of the same unit."""
        return self._declarations.get(symbols.stable(symbol))

    def type_named(self, number: int, expressions: TypeExpressions) -> Die | None:
        """Finds a type that no DWARF entry refers to. It is None until a probe reaches it."""
        opening = f"{probes.NUMBERED}{number}"
        if opening not in self._numbered:
            guesses = filter(self._asked.usable, (f"{opening}, {each}>" for each in expressions))
            self.wanted += itertools.islice(filter(self._asked.is_new, guesses), 1)
        return self._numbered.get(opening)

    def facts_of(
        self, die: Die, expressions: TypeExpressions
    ) -> tuple[ProbedFacts | None, str | None]:
        facts = self._facts.get(die.offset)
        guesses = probes.anywhere(symbols.demangle(die.name)) if name_of(die) else ()
        for expression in filter(self._asked.usable, (*expressions, *guesses)):
            if facts is not None:
                return facts, expression
            if self._asked.is_new(expression):
                self.wanted.append(expression)
                return None, expression
        return facts, None

    def name_of(self, die: Die) -> str:
        return name_of(die) or self._typedef_names.get(die.offset, "")

    def expressions_for(self, member: Die, owner: str | None) -> TypeExpressions:
        return [probes.member_of(owner, member.name)] if owner else []

    def _note(self, facts: Die) -> None:
        align, *base, subject = facts.children("member")
        state = subject.name.removeprefix("__")
        real = subject.type.aliases[-1]
        self._facts[(real if state == "value" else real.type.aliases[-1]).offset] = ProbedFacts(
            state, lengths(align.type)[0], base[0].type if base else None
        )
