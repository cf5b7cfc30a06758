"""The interface of a source: the types of its kernels, variables and functions, without any code.

It is what a lockfile stores, and what `diff` compares.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from kernelabi.dwarf.functions import CFunction, parameter_names
from typelayout import BitField, Field, Layout, Opaque, Pointer, Struct
from typelayout.model import children, reachable, unwrapped
from typelayout.printing import format_type
from typelayout.serialization import dumps_without_signatures, loads

if TYPE_CHECKING:
    from kernelabi.abi.kinds import Parameter
    from kernelabi.abi.signature import Signature, VariableDeclaration

SIZE_ONLY = "size only"  # the form of a parameter whose type a binary does not describe


class Argument(NamedTuple):
    """A parameter. Each member of a dataclass is one, under a dotted name."""

    name: str
    layout: Layout
    form: str = ""  # such as "Slice2D"; empty for a value or a raw pointer


class KernelInterface(NamedTuple):
    arguments: tuple[Argument, ...]
    limits: Mapping[str, int | list[int]]  # the launch limits that are set


class FunctionInterface(NamedTuple):
    """A C function of a library, or a callback that one takes."""

    arguments: tuple[Argument, ...]
    result: Layout  # `Opaque()` for void
    variadic: bool
    callbacks: Mapping[str, FunctionInterface]  # by the argument that points to each


Replacement = Callable[[Layout], Layout]


@dataclass(frozen=True)
class Interface:
    kernels: Mapping[str, KernelInterface] = field(default_factory=dict)
    variables: Mapping[str, Layout] = field(default_factory=dict)
    types: Mapping[str, Layout] = field(default_factory=dict)  # the types that a header defines
    # A function is None if only its name is known.
    functions: Mapping[str, FunctionInterface | None] = field(default_factory=dict)

    @property
    def is_partial(self) -> bool:
        """Whether something in it is known only by its size or its name."""
        forms = {each.form for kernel in self.kernels.values() for each in kernel.arguments}
        has_sizes = SIZE_ONLY in forms or any(map(is_unknown, self.variables.values()))
        return has_sizes or None in self.functions.values()

    def layouts(self) -> list[Layout]:
        """Lists every type in the interface once, the outermost first."""
        return reachable(self._holder())[1:]

    def merged(self) -> Interface:
        """Makes equal types one object. Raises `LayoutError` if a type is invalid."""
        holder = loads(dumps_without_signatures(self._holder()))
        fresh = (children(member.layout)[0] for member in holder.fields)
        return self._with(lambda _: next(fresh))

    def _holder(self) -> Struct:
        """Returns a struct that points to every type, so they can be walked as one graph."""
        roots: list[Layout] = []

        def note(root: Layout) -> Layout:
            roots.append(root)
            return root

        self._with(note)
        return Struct(tuple(Field("", 0, Pointer(root)) for root in roots), Pointer.size, 1)

    def _with(self, new: Replacement) -> Interface:
        """Replaces each type, always visiting them in the same order."""

        def arguments(old: Iterable[Argument]) -> tuple[Argument, ...]:
            return tuple(each._replace(layout=new(each.layout)) for each in old)

        def function(old: FunctionInterface) -> FunctionInterface:
            callbacks = {name: function(each) for name, each in old.callbacks.items()}
            return FunctionInterface(
                arguments(old.arguments), new(old.result), old.variadic, callbacks
            )

        return Interface(
            {
                name: KernelInterface(arguments(k.arguments), k.limits)
                for name, k in self.kernels.items()
            },
            {name: new(layout) for name, layout in self.variables.items()},
            {name: new(layout) for name, layout in self.types.items()},
            {name: each and function(each) for name, each in self.functions.items()},
        )


def of(
    signatures: Iterable[Signature],
    variables: Iterable[VariableDeclaration] = (),
    types: Mapping[str, Layout] | None = None,
    functions: Mapping[str, CFunction | None] | None = None,
) -> Interface:
    return Interface(
        {name: _kernel(signature) for name, signature in sorted(by_name(signatures).items())},
        {v.name: v.layout for v in sorted(variables, key=lambda variable: variable.name)},
        dict(sorted((types or {}).items())),
        {name: _function(f) if f else None for name, f in sorted((functions or {}).items())},
    ).merged()


def by_name(signatures: Iterable[Signature]) -> dict[str, Signature]:
    """Keys signatures by name. Overloads add their parameter types, or else use their symbols."""
    named = [(signature.name, signature) for signature in dict.fromkeys(signatures)]
    for longer in (lambda s: f"{s.name}({', '.join(str(p.kind) for p in s.parameters)})", _entry):
        uses = Counter(name for name, _ in named)
        named = [(name if uses[name] == 1 else longer(s), s) for name, s in named]
    return dict(named)


def core(layout: Layout) -> Layout:
    """Returns the type inside any arrays, pointers and bit-field."""
    return layout.base if isinstance(layout, BitField) else unwrapped(layout)[1]


def unknown(size: int) -> Opaque:
    """Returns a placeholder type for something of which a binary gives only the size."""
    return Opaque(size, 1, f"{size} bytes")


def is_unknown(layout: Layout) -> bool:
    return isinstance(layout, Opaque) and layout == unknown(layout.size)


def _entry(signature: Signature) -> str:
    return signature.entry


def _function(function: CFunction) -> FunctionInterface:
    names = parameter_names([each.name for each in function.parameters])
    named = list(zip(names, function.parameters, strict=True))
    return FunctionInterface(
        tuple(Argument(name, each.layout) for name, each in named),
        function.result or Opaque(),
        function.variadic,
        {name: _function(each.callback) for name, each in named if each.callback},
    )


def _kernel(signature: Signature) -> KernelInterface:
    limits = {
        name.replace("_", "-"): list(value) if isinstance(value, tuple) else value
        for name, value in dataclasses.asdict(signature.limits).items()
        if value and name != "collective"  # That one is no part of how the kernel is called.
    }
    return KernelInterface(tuple(_arguments(signature.parameters, "")), limits)


def _arguments(parameters: Iterable[Parameter], prefix: str) -> Iterator[Argument]:
    from kernelabi.abi import kinds

    for parameter in parameters:
        name, kind = prefix + parameter.name, parameter.kind
        form = str(kind).partition("[")[0].removeprefix("Mut")
        match kind:
            case kinds.DataclassKind():
                yield from _arguments(kind.members, f"{name}.")
            case kinds.ValueKind() | kinds.PointerKind() | kinds.UndescribedKind():
                yield Argument(name, kind.layout)
            case kinds.UnverifiedKind():
                size, type_name = kind.element.size, format_type(kind.element)
                named = unknown(size) if type_name == kinds.BYTES else Opaque(size, 1, type_name)
                yield Argument(name, named, SIZE_ONLY)
            case kinds.ConstExprKind():
                yield Argument(name, kind.element, f"{form} {kind.data.hex()}")
            case kinds.FunctionKind():
                yield Argument(name, Opaque(0, 1, "Callable"), f"{form} {kind.function}")
            case kinds.SharedSliceKind():
                yield Argument(name, kind.element, form)
            case _:
                yield Argument(name, kind.slots[0].layout, form)
