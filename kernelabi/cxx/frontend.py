"""The front end's entry points: a source's code, its layouts and its functions' prototypes.

Each is kept in the disk cache under the key of the source's unit. The compilers and the DWARF
reader are imported only on a miss.
"""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from kernelabi import cache, locks, watching
from kernelabi.artifact import Artifact
from kernelabi.cxx import options, outline
from kernelabi.cxx.diagnostics import Missing, Rejection, Unmeasured
from kernelabi.cxx.source import Source
from kernelabi.cxx.unit import LoadedSource, Unit, prepare
from kernelabi.errors import CompileError, UnsupportedError
from kernelabi.nvidia import targets
from typelayout import Layout

if TYPE_CHECKING:
    from kernelabi.abi.signature import Prototype

T = TypeVar("T")
_Built = tuple[Artifact, Mapping[str, str], Sequence[str], Sequence[Unmeasured]]

_MOST_ATTEMPTS = 32


@dataclass(frozen=True)
class CompiledUnit:
    code: Artifact  # with tables. PTX also has canaries and line information.
    entries: Mapping[str, str]  # the symbol for each name expression
    source: Source = field(compare=False)  # It keeps the headers as they were read.
    undefined: Sequence[str] = ()  # what a code object needs from other files, and so lacks
    unmeasured: Sequence[Unmeasured] = ()

    @property
    def ptx(self) -> str:
        if self.code.format != "ptx":
            raise UnsupportedError(f"This needs PTX, and code for {self.code.target} has none.")
        return self.code.text

    def runnable(self) -> Artifact:
        """Returns the code, unless it can only be measured."""
        if self.undefined:
            raise CompileError(
                f"It uses {', '.join(f'`{name}`' for name in self.undefined)} without defining "
                f"that. Code for {self.code.target} is not linked later: include the definition.",
                file=self.source.path,
            )
        return self.code


def build(source: Source, expressions: tuple[str, ...] = ()) -> CompiledUnit:
    """Compiles `source`, and the templates that `expressions` name, such as "step<double>"."""

    def compile(unit: Unit) -> _Built:
        from kernelabi.cxx.measuring import code_objects, kernels

        if unit.is_for_amd:
            return (*code_objects.build(unit, expressions),)
        ptx, entries = kernels.build(unit, expressions)
        return Artifact.of_ptx(ptx, targets.parse(unit.options.arch).real), entries, (), ()

    unit, (code, entries, undefined, unmeasured) = _cached(
        unambiguous(source), compile, "build", *expressions
    )
    fields = {each.name: vars(source)[each.name] for each in dataclasses.fields(Source)}
    return CompiledUnit(code, entries, LoadedSource(**fields, unit=unit), undefined, unmeasured)


def layout(source: Source, type_name: str) -> Layout:
    """Returns the device's layout of any type expression, even if no kernel uses it."""
    return layouts(source, [type_name])[type_name]


def layouts(source: Source, names: Iterable[str]) -> dict[str, Layout]:
    """Works like `layout`, for many types in one compile."""
    found = {}
    for name, answer in search(source, names).items():
        if isinstance(answer, Missing):
            raise answer.error()
        found[name] = answer
    return found


def search(source: Source, names: Iterable[str]) -> dict[str, Layout | Missing]:
    """Works like `layouts`, but returns `Missing` for an unknown name. It also takes host code."""
    if not (wanted := list(dict.fromkeys(names))):
        return {}
    if source.language != "cuda":
        from kernelabi.cxx.host import lookup

        return lookup.search(source, wanted)

    def describe(unit: Unit) -> dict[str, Layout | Missing]:
        from kernelabi.cxx.measuring import lookup

        return lookup.layouts(unit, wanted)

    return _cached(unambiguous(source), describe, "layouts", *wanted)[1]


def declared_types(source: Source) -> dict[str, Layout]:
    """Returns the structs, unions and enums that the source itself defines, by full name."""
    found = search(source, outline.type_names(prepare(source).body))
    return {name: layout for name, layout in found.items() if not isinstance(layout, Missing)}


def prototype(source: Source, name: str) -> Prototype:
    """Returns the signature of a `__device__` function that `source` defines or declares."""

    def describe(unit: Unit) -> Prototype:
        from kernelabi.cxx.measuring import lookup

        return lookup.prototype(unit, name)

    return _cached(unambiguous(source), describe, "prototype", name)[1]


def unambiguous(source: Source) -> Source:
    """Lets the compiler decide whether an option such as `-DA=1,WIDE` is one macro or two.

    It is one if the source compiles that way and uses the part after the comma, which is tested by
    replacing that part with an undeclared name. Otherwise it is two, if the source compiles so.
    """
    values = [] if isinstance(source, LoadedSource) else options.ambiguous(source)
    if not values or source.macro_splits:
        return source

    def code(macro_splits: Mapping[str, tuple[str, ...]]) -> str | bytes | None:
        return _cached(
            dataclasses.replace(source, macro_splits=(*macro_splits.items(),)), _code, "code"
        )[1]

    lists = {value: tuple(value.split(",")) for value in values}
    if (as_one := code({})) is not None:
        for value in values:
            broken = f"{lists[value][0]},__ka_undeclared"
            if code({value: (broken,)}) != as_one or code({value: lists[value]}) is None:
                lists[value] = (value,)
    elif code(lists) is None:
        return source  # The caller's own compile reports the error.
    return dataclasses.replace(source, macro_splits=(*lists.items(),))


def _code(unit: Unit) -> str | bytes | None:
    from kernelabi.cxx.compiler import Compiler
    from kernelabi.cxx.hip.compiler import HipCompiler

    try:
        return HipCompiler(unit).code().data if unit.is_for_amd else Compiler(unit).code()
    except CompileError as error:
        # Installing something may fix it.
        if Rejection(str(error)).missing_header or not error.line:
            watching.forbid_caching()
        return None


@locks.without_forks()
def _cached(source: Source, work: Callable[[Unit], T], *request: str) -> tuple[Unit, T]:
    """Returns the unit of `source` and the result of `work` on it, from the cache if possible.

    The work is repeated if a header was edited meanwhile, or if the compiler read one that the
    unit's snapshot lacked.
    """
    unit = prepare(source)
    for _ in range(_MOST_ATTEMPTS):
        if payload := cache.load(cache.key(unit.key, *request)):
            return unit, pickle.loads(payload)
        with watching.watch() as seen:
            try:
                payload = pickle.dumps(work(unit))
            except CompileError:
                if unit.is_confirmed_by(prepare(source)):
                    raise
        attempted, unit = unit, prepare(source)
        if payload and attempted.is_confirmed_by(unit):
            if seen.may_be_cached:
                cache.store(cache.key(unit.key, *request), payload)
            return unit, pickle.loads(payload)
    watching.forbid_caching()
    raise CompileError(
        f"The headers of {unit.name} changed during each of {_MOST_ATTEMPTS} compiles. "
        "Try again once nothing is writing to them.",
        file=unit.name,
    )
