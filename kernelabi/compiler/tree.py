"""The typed tree that the checker builds and the later stages read.

Every expression has a type, and every conversion is explicit. A node that can fault or call a
function carries its source line. Nodes compare by identity, so analyses can use them as keys.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from kernelabi.compiler.options import KernelOptions
from kernelabi.compiler.parse import ParsedFunction
from kernelabi.lang.functions import Extern
from kernelabi.lang.typesystem import types
from kernelabi.lang.typesystem.types import Type
from kernelabi.lang.variables import DeviceVariable

Space = Literal["shared", "local"]


@dataclass(eq=False)
class LocalVariable:
    name: str  # It is empty for the compiler's own temporaries.
    type: Type
    is_written: bool = False  # A struct parameter that is never written needs no copy.
    shape: tuple[int, ...] | None = None  # Set if it only ever holds one array of constant shape.
    bits: int | None = None  # Set if it only ever holds one integer, which this many bits can hold.
    is_reference: bool = False  # A parameter that `mutates` names is the caller's own struct.
    is_lent: bool = False  # A call may write to it in the middle of an expression.


@dataclass(frozen=True, eq=False)
class Expression:
    type: Type


@dataclass(frozen=True, eq=False)
class ConstantValue(Expression):
    value: int | float | bytes  # A struct or a string is given as its bytes.


@dataclass(frozen=True, eq=False)
class Local(Expression):
    variable: LocalVariable


@dataclass(frozen=True, eq=False)
class MemberAccess(Expression):
    base: Expression
    position: int


@dataclass(frozen=True, eq=False)
class Element(Expression):
    """An element of a slice, an array, a vector or a pointer. A reference's has no indices."""

    base: Expression
    indices: tuple[Expression, ...]
    line: int


@dataclass(frozen=True, eq=False)
class SliceBounds:
    start: Expression | None
    stop: Expression | None
    step: int


@dataclass(frozen=True, eq=False)
class View(Expression):
    """Part of a slice. An index drops its axis, and `SliceBounds` keep it."""

    base: Expression
    axes: tuple[Expression | SliceBounds, ...]
    line: int


@dataclass(frozen=True, eq=False)
class Length(Expression):
    base: Expression
    axis: int


@dataclass(frozen=True, eq=False)
class NewArray(Expression):
    space: Space
    shape: tuple[int, ...]
    size: int  # In bytes.


@dataclass(frozen=True, eq=False)
class ModuleArray(Expression):
    variable: DeviceVariable
    name: str


@dataclass(frozen=True, eq=False)
class Construct(Expression):
    """A struct, vector, array, dataclass or tuple. What `parts` leaves out is zero."""

    parts: tuple[tuple[int, Expression], ...]


@dataclass(frozen=True, eq=False)
class Convert(Expression):
    operand: Expression


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    """An operator, a maths function or an intrinsic, such as "+", "sqrt" or "thread_idx.x"."""

    name: str
    operands: tuple[Expression, ...]
    line: int = 0


@dataclass(frozen=True, eq=False)
class Atomic(Expression):
    name: str
    target: Expression
    operands: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Print(Expression):
    """Each part is plain text, or a printf conversion with its value."""

    parts: tuple[str | tuple[str, Expression], ...]


@dataclass(frozen=True, eq=False)
class Conditional(Expression):
    test: Expression
    then: Expression
    otherwise: Expression


@dataclass(frozen=True, eq=False)
class Let(Expression):
    """Evaluates each binding once, in order, and then `body`."""

    bindings: tuple[tuple[LocalVariable, Expression], ...]
    body: Expression


@dataclass(frozen=True, eq=False)
class FunctionCall(Expression):
    callee: FunctionInstance
    arguments: tuple[Expression, ...]  # They are evaluated in the order of the parameters.
    line: int

    @property
    def lent(self) -> list[Expression]:
        """The places that the callee may write to."""
        pairs = zip(self.callee.parameters, self.arguments, strict=True)
        return [argument for parameter, argument in pairs if parameter.is_reference]


@dataclass(frozen=True, eq=False)
class Statement:
    line: int


Block = tuple[Statement, ...]
Node = Expression | Statement
_NODES = Expression, Statement  # `isinstance` is faster with a tuple.


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    """Evaluates every value before it writes any target."""

    targets: tuple[Expression, ...]
    values: tuple[Expression, ...]

    @property
    def pairs(self) -> Iterator[tuple[Expression, Expression]]:
        return zip(self.targets, self.values, strict=True)


@dataclass(frozen=True, eq=False)
class Update(Statement):
    """Finds `target` once, reads it into `old`, and writes `value` there."""

    target: Expression
    old: LocalVariable
    value: Expression


@dataclass(frozen=True, eq=False)
class Evaluate(Statement):
    value: Expression


@dataclass(frozen=True, eq=False)
class If(Statement):
    test: Expression
    then: Block
    otherwise: Block


@dataclass(frozen=True, eq=False)
class While(Statement):
    test: Expression
    body: Block
    otherwise: Block


@dataclass(frozen=True, eq=False)
class For(Statement):
    counter: LocalVariable
    bounds: tuple[Expression, Expression, Expression]  # The start, the stop and the step.
    body: Block
    otherwise: Block


@dataclass(frozen=True, eq=False)
class Jump(Statement):
    keyword: Literal["break", "continue"]


@dataclass(frozen=True, eq=False)
class Return(Statement):
    value: Expression


@dataclass(frozen=True, eq=False)
class Assert(Statement):
    test: Expression
    message: str


@dataclass(eq=False)
class FunctionInstance:
    """One function for one set of types and constants. Its body is checked after its callers'."""

    source: ParsedFunction
    options: KernelOptions
    declared: dict[str, Type]  # Every parameter, in order.
    result: Type
    parameters: list[LocalVariable] = field(default_factory=list)  # These leave out ConstExprs.
    body: Block = ()
    is_kernel: bool = False
    is_exported: bool = False
    extern: Extern | None = None
    trail: str = ""  # For errors, this says where it was first called.
    # The errors of a library function point at the user's call that first led to it.
    origin: tuple[FunctionInstance, ast.AST | None] | None = None
    # For errors from `flow`, these have the syntax of each write to a variable that could be lost,
    # and of each struct that a loop assigns.
    targets: dict[Expression, ast.AST] = field(default_factory=dict)
    loop_targets: dict[Expression, ast.expr] = field(default_factory=dict)
    references: set[Expression] = field(default_factory=set)  # The targets that get an address.
    unchecked: set[str] = field(default_factory=set)  # The names in branches that are skipped.
    warnings: dict[tuple[int, str], None] = field(default_factory=dict)  # Lines and messages.
    index_lines: dict[int, int] = field(default_factory=dict)  # Where each `ka.index(n)` first is.
    index_ndim: int = 0  # The axes of `ka.index`, if it or a function that it calls has one.

    @property
    def name(self) -> str:
        return self.source.definition.name

    @property
    def is_library(self) -> bool:
        return self.source.definition.is_library

    @property
    def checks_indices(self) -> bool:
        """The library keeps within its own arrays, so it checks only the user's indices."""
        is_given = not self.is_library or self.name in ("__getitem__", "__setitem__")
        return self.options.boundscheck and is_given

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """Every node of the body, once that has been checked."""
        return list(walk(self.body))

    @property
    def c_symbol(self) -> str | None:
        """The symbol by which C++ knows an exported or extern function."""
        exported = self.name if self.is_exported else None
        return self.extern.prototype.symbol if self.extern else exported

    def warn(self, problem: str, fix: str, line: int) -> None:
        self.warnings[line, f"{problem} {fix}"] = None


NOTHING = Construct(types.NONE, ())


def local(variable: LocalVariable) -> Local:
    return Local(variable.type, variable)


def owner(place: Expression) -> Expression:
    """Return the variable, memory element or temporary value that `place` is a part of."""
    while isinstance(place, MemberAccess) or (
        isinstance(place, Element)
        and isinstance(place.base.type, types.ArrayType | types.VectorType)
    ):
        place = place.base
    return place


def is_place(owner: Expression) -> bool:
    """Whether it is a variable or an element of memory, and not a temporary value."""
    return isinstance(owner, Local | Element)


def is_read_only(owner: Expression, function: FunctionInstance) -> bool:
    """Whether it is read-only memory, or a function's parameter, whose fields may not change."""
    if isinstance(owner, Local):
        is_parameter = owner.variable in function.parameters
        return is_parameter and not function.is_kernel and not owner.variable.is_reference
    return isinstance(owner, Element) and not types.is_mutable(owner.base.type)


def alternatives(value: Expression) -> Iterator[Expression]:
    """Yield what a conditional expression or an index into a tuple picks from, or else `value`."""
    match value:
        case Conditional():
            yield from (*alternatives(value.then), *alternatives(value.otherwise))
        case Element(base=Construct(types.ArrayType(length=count), parts)) if len(parts) == count:
            yield from (part for _, part in parts)
        case _:
            yield value


def is_collective(node: Node) -> bool:
    """Return whether a node is a barrier or a warp operation, which needs other threads to run."""
    names = ("syncthreads", "grid_sync", "warp_sync", "shuffle", "vote")
    return isinstance(node, Operation) and node.name.startswith(names)


def is_grid_sync(node: Node) -> bool:
    return isinstance(node, Operation) and node.name == "grid_sync"


def new_arrays(nodes: Iterable[Node], space: Space) -> list[NewArray]:
    return [node for node in nodes if isinstance(node, NewArray) and node.space == space]


def nodes_in(functions: Iterable[FunctionInstance]) -> list[Node]:
    return [node for function in functions for node in function.nodes]


def calls_in(function: FunctionInstance) -> list[FunctionCall]:
    return [node for node in function.nodes if isinstance(node, FunctionCall)]


def walk(*roots: object) -> Iterator[Node]:
    """Yield every node in some nodes or blocks, each before its children. Skip other values."""
    pending = list(roots)
    while pending:
        value = pending.pop()
        if isinstance(value, tuple):
            pending += reversed(value)
        elif isinstance(value, _NODES):
            pending += reversed(vars(value).values())
            yield value
        elif isinstance(value, SliceBounds):
            pending += value.stop, value.start
