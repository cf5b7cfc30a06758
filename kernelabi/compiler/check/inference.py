"""Infers the types of variables that start as literals, such as `total = 0.0`.

Such a variable is untyped at first: like a Python number in numpy, it takes the type of any number
that it meets in an operation. From the statement that assigns it a typed number, or from the start
of a loop that does, it has the widest type assigned so far. Each region of the function in which
it has one type is a version. Every type that a version is read in has its own storage, and an
assignment writes to all of them, so that no conversion is needed where two paths join.

A function is checked again whenever a pass changes something that it had already relied on. What
is learnt about a version flows at once to those computed from it, so few passes are needed.
"""

from __future__ import annotations

import ast
import collections
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kernelabi.compiler import tree
from kernelabi.compiler.check.operands import ANY_NUMBER, Operand, Untyped, with_inferred_type
from kernelabi.compiler.parse import Mistake
from kernelabi.lang.typesystem import widening
from kernelabi.lang.typesystem.types import F32, F64, I32, I64, U32, U64, NumberType

Version = tuple[str, ast.AST | None]  # A name, and the loop or statement that starts the region.

# The type of a float that has met no other. It equals F64, and `meet` ignores it by its identity.
_UNMET = NumberType("float", 8)


@dataclass(frozen=True)
class Assigned:
    """What a variable has been given so far."""

    is_float: bool = False
    met: NumberType | None = None  # The widest type among the typed numbers.
    fits: frozenset[NumberType] = ANY_NUMBER  # The types that could store all of those.
    is_beyond_i32: bool = False  # True if it comes from a literal that is too large for an i32.

    def __or__(self, other: Assigned) -> Assigned:
        is_float = self.is_float or other.is_float
        met = [each.met for each in (self, other) if each.met and each.met.is_float == is_float]
        widest = (widening.holding(met) or met[0]) if met else None
        is_beyond_i32 = self.is_beyond_i32 or other.is_beyond_i32
        return Assigned(is_float, widest, self.fits & other.fits, is_beyond_i32)


@dataclass
class InferredVariable:
    """The state of one variable, at the point that a pass has reached."""

    name: str
    outer_loops: Sequence[ast.AST]  # These enclose its first assignment, so never carry its value.
    version: Version
    has_typed_float: bool = False
    literals: tuple[int, ...] = ()  # The least and the greatest integer literal assigned to it.
    storage: dict[NumberType, tree.LocalVariable] = field(default_factory=dict)
    read_in: set[NumberType] = field(default_factory=set)
    written_in: set[frozenset[NumberType]] = field(default_factory=set)  # One for each assignment.

    def place(self, type: NumberType) -> tree.Local:
        return tree.local(self.storage.setdefault(type, tree.LocalVariable(self.name, type)))


class Inference:
    def __init__(self) -> None:
        self.annotated: dict[str, NumberType] = {}
        self.complex: set[str] = set()  # These are complex, and are kept as two floats.
        self._wide: set[str] = set()  # These integers keep 64 bits, whatever type they meet.
        self._assigned: dict[Version, Assigned] = collections.defaultdict(Assigned)
        # These map each version, and each name, to those that are computed from it.
        self._flows: dict[Version, set[Version]] = collections.defaultdict(set)
        self._dependents: dict[str, set[str]] = collections.defaultdict(set)
        self._read_in: dict[str, frozenset[NumberType]] = {}  # Since the types last changed.
        self._parents: dict[str, str] = {}  # A union-find of untyped floats that are combined.
        self._widest: dict[str, NumberType] = {}  # The type that each root's group has met.
        self._start_pass()

    def _start_pass(self) -> None:
        self.variables: dict[str, InferredVariable] = {}
        self._loops: list[ast.AST] = []  # The loops around the syntax being checked.
        self._relied_on: set[Version | str] = set()
        self._guessed: set[str] = set()  # The untyped floats that were assumed to be f64.
        self._has_learnt = self._has_learnt_type = False

    def needs_another_pass(self) -> bool:
        if any(self._root(name) in self._widest for name in self._guessed):
            self._assigned.clear()  # Some of this followed from the wrong guess.
            self._flows.clear()
        if self._has_learnt_type:
            self._wide.clear()  # What looked untyped in this pass may be an i32 in the next.
        is_needed = self._has_learnt or self._has_learnt_type
        if is_needed:
            self._read_in.clear()
        else:
            for name, variable in self.variables.items():
                is_needed |= any(variable.read_in - written for written in variable.written_in)
                self._read_in[name] = self._read_in.get(name, frozenset()) | variable.read_in
        self._start_pass()
        return is_needed

    @contextlib.contextmanager
    def within(self, loop: ast.AST) -> Iterator[None]:
        self._loops.append(loop)
        yield
        self._loops.pop()

    def annotate(self, name: str, type: NumberType) -> None:
        self.annotated[name] = type
        self._has_learnt = True

    def make_complex(self, name: str) -> bool:
        """Start a variable as a complex number in the next pass, unless it is a typed integer."""
        assigned = self._assigned[self.variables[name].version]
        self._has_learnt |= (may := assigned.is_float or not assigned.met)
        return may

    def declare(self, name: str) -> None:
        self.variables[name] = InferredVariable(name, tuple(self._loops), (name, None))

    def read(self, name: str) -> Operand:
        variable = self.variables[name]
        self._advance(variable, None)
        self._relied_on |= {name, variable.version}
        type, assigned = self.storage_type(name), self._assigned[variable.version]
        variable.read_in.add(type)
        value, names = variable.place(type), frozenset([name])
        if assigned.met and not self._is_untyped_float(variable):
            return with_inferred_type(value, assigned.met, assigned.fits, names)

        def build(to: NumberType) -> tree.Expression:
            for number in () if to.is_float else variable.literals:
                if number not in to.range:
                    problem = f"`{name}` may be {number}, which does not fit in `{to}`."
                    raise Mistake(problem, f"Use a wider type, or wrap it with `{to}({name})`.")
            return value if to == type else tree.Convert(to, value)

        return Untyped(assigned.is_float, build, names, is_variable=True)

    def assign(self, name: str, at: ast.AST | None, given: Assigned, reads: frozenset[str]) -> None:
        """Note an assignment of a value that is computed from the variables `reads`."""
        variable = self.variables[name]
        sources = [self.variables[each].version for each in reads]
        if self.is_beyond_i32(reads) or any(n not in I32.range for n in variable.literals):
            given |= Assigned(is_beyond_i32=True)
        self._advance(variable, at)
        for source in sources:
            self._flows[source].add(variable.version)
            self._dependents[source[0]].add(name)
        variable.has_typed_float |= bool(given.met and given.met.is_float)
        self._learn(variable.version, given)
        met = self._assigned[variable.version].met
        if met in (I32, U32) and any(number not in met.range for number in variable.literals):
            self._learn(variable.version, Assigned(met=I64))

    def storage_type(self, name: str) -> NumberType:
        variable = self.variables[name]
        assigned = self._assigned[variable.version]
        met = assigned.met
        if self._is_untyped_float(variable):
            if met:
                self.meet([name], met)
            return self.float_type([name])
        if met and met.is_float:
            return F32 if met.size < F32.size else met
        return met if met == U64 or (met in (I32, U32) and name not in self._wide) else I64

    def written_types(self, name: str) -> frozenset[NumberType]:
        written = self._read_in.get(name) or frozenset([self.storage_type(name)])
        self.variables[name].written_in.add(written)
        return written

    def widen(self, names: Iterable[str]) -> None:
        """Give these integers 64 bits, and with them all that are computed from them."""
        pending = list(names)
        for name in pending:
            if name not in self._wide:
                self._wide.add(name)
                self._has_learnt |= name in self._relied_on
                pending += self._dependents[name]

    def is_beyond_i32(self, names: Iterable[str]) -> bool:
        return any(self._assigned[self.variables[name].version].is_beyond_i32 for name in names)

    def meet(self, names: Iterable[str], type: NumberType) -> None:
        """Untyped floats are kept in the widest type that they meet, and in at least 32 bits."""
        kept = F32 if type.size < F32.size else type
        for root in map(self._root, names if type.is_float and type is not _UNMET else ()):
            if root not in self._widest or self._widest[root].size < kept.size:
                self._widest[root] = kept
                self._has_learnt = True

    def float_type(self, names: Iterable[str]) -> NumberType:
        """Join some untyped floats in one group, and return the type that they are computed in."""
        roots = sorted({self._root(name) for name in names})
        for other in roots[1:]:
            self._parents[other] = roots[0]
            if self._widest.get(other) != self._widest.get(roots[0]):
                self._has_learnt = True
                if other in self._widest:
                    self.meet(roots[:1], self._widest[other])
        return self._widest.get(roots[0], _UNMET) if roots else _UNMET

    def default_type(self, names: frozenset[str]) -> NumberType:
        """Return `float_type` for a value that needs a type now, and note if that is a guess."""
        type = self.float_type(names)
        if type is _UNMET:
            self._guessed |= names
        return type

    def _is_untyped_float(self, variable: InferredVariable) -> bool:
        """In a loop's first iteration it still holds its literal, which an f32 might round."""
        assigned = self._assigned[variable.version]
        return assigned.is_float and assigned.met != F64 and not variable.has_typed_float

    def _advance(self, variable: InferredVariable, statement: ast.AST | None) -> None:
        loops = (loop for loop in self._loops if loop not in variable.outer_loops)
        region = next(loops, statement)
        if region and region is not variable.version[1]:
            before, variable.version = variable.version, (variable.name, region)
            self._flows[before].add(variable.version)
            self._learn(variable.version, self._assigned[before])

    def _learn(self, version: Version, given: Assigned) -> None:
        pending = [(version, given)]
        for version, given in pending:
            if (joined := self._assigned[version] | given) != self._assigned[version]:
                self._assigned[version] = joined
                self._has_learnt_type |= version in self._relied_on
                may_be_untyped = joined.is_float and joined.met != F64
                passed_on = Assigned(is_float=True) if may_be_untyped else joined
                pending += [(later, passed_on) for later in self._flows[version]]

    def _root(self, name: str) -> str:
        while (parent := self._parents.get(name, name)) != name:
            self._parents[name] = self._parents.get(parent, parent)
            name = parent
        return name
