"""`@kernel`: a Python function that is compiled when its code is first needed.

It is compiled once for each choice of its TypeVars and ConstExprs, and captured names are frozen
then. The compiler is imported only at that point, so defining a kernel loads no LLVM.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, cast, overload

from kernelabi import locks
from kernelabi.abi import verdict
from kernelabi.amd import lints as amd
from kernelabi.amd.code_object import CodeObject
from kernelabi.artifact import Artifact
from kernelabi.compiler.options import KernelOptions
from kernelabi.errors import CompileError, LintWarning
from kernelabi.lang.definitions import Definition
from kernelabi.lang.functions import importable_name
from kernelabi.lang.typesystem.types import CallableType, Type
from kernelabi.nvidia import lints as linting
from kernelabi.runtime.device import Device, default_ptx_target, default_target
from kernelabi.runtime.image import Entry, Image, image_code
from kernelabi.runtime.launch.kernel import Kernel
from kernelabi.runtime.modules import linking, specialization
from kernelabi.runtime.modules.specialization import Substitution
from kernelabi.target import Target

if TYPE_CHECKING:
    from kernelabi.compiler.parse import ParsedFunction
    from kernelabi.compiler.pipeline import CheckedModule, KernelInstance
    from kernelabi.compiler.targets.protocol import Backend

P = ParamSpec("P")


class _GenericKernel:
    """A decorated function, and what has been compiled from it."""

    def __init__(
        self, definition: Definition, options: KernelOptions, lints: Mapping[str, str]
    ) -> None:
        self.definition = definition
        self.options = options
        self.lints = lints
        self.kernels: dict[frozenset[object], PythonKernel[...]] = {}
        self.lock = locks.new()

    @functools.cached_property
    @locks.without_forks()
    def source(self) -> ParsedFunction:
        from kernelabi.compiler.parse import parse

        return parse(self.definition)

    @functools.cached_property
    @locks.without_forks()
    def declared(self) -> dict[str, Type]:
        from kernelabi.compiler.check.program import kernel_parameters

        return kernel_parameters(self.source, self.options)

    def kernel(self, substitution: Substitution) -> PythonKernel[...]:
        key = frozenset(substitution.items())
        known = self.kernels.get(key)
        return known or self.kernels.setdefault(key, PythonKernel(self, substitution))

    def __reduce__(self) -> tuple[object, ...]:
        return _GenericKernel, (self.definition, self.options, self.lints)


class PythonKernel(Kernel[P]):
    """The `Kernel` that `@kernel` returns, with the choices made so far if it is generic."""

    def __init__(self, generic: _GenericKernel, substitution: Substitution) -> None:
        functools.update_wrapper(self, generic.definition.function, updated=())  # type: ignore[arg-type]
        self._generic = generic
        self._substitution = substitution
        self._has_functions = any(isinstance(each, CallableType) for each in substitution.values())
        self._subject = f"Kernel `{self.name}`"
        self._units: dict[Backend, CheckedModule] = {}
        self._entries: dict[Target, Entry] = {}

    @property
    def name(self) -> str:
        return self._generic.definition.name

    @property
    def ptx(self) -> str:
        """The PTX, with the initial data of all its arrays. Launches load large ones separately."""
        target = default_ptx_target()
        if all(array._is_embedded for array in self._unit(target).arrays.values()):
            return self._entry_for(target).image.ptx
        return build([self], target)

    @property
    def typed_tree(self) -> str:
        """The kernel and its functions as they were checked, with each type and conversion."""
        from kernelabi.compiler import printing

        return printing.show(self._unit(default_target()).functions)

    @property
    def llvm_ir(self) -> str:
        """The LLVM IR before it is optimised."""
        return self._unit(default_target()).ir

    def specialize(self, /, *choices: object, **named: object) -> PythonKernel[P]:
        """The kernel for these types, in the order of their TypeVars, and these constants."""
        generic = self._generic
        given = specialization.given(
            self._subject, generic.declared, self._substitution, choices, named
        )
        return cast("PythonKernel[P]", generic.kernel(given))

    @functools.cached_property
    def _undecided(self) -> list[str]:
        return list(specialization.undecided(self._generic.declared, self._substitution))

    def _compile_request(self) -> KernelInstance:
        from kernelabi.compiler.parse import Mistake
        from kernelabi.compiler.pipeline import KernelInstance

        generic, substitution = self._generic, self._substitution
        if self._undecided:
            names = ", ".join(self._undecided)
            problem = f"`{self.name}` has no code until a launch decides {names}."
            raise generic.source.error(
                Mistake(problem, f"Ask for `{self.name}.specialize({names})`.")
            )
        declared = specialization.apply(generic.declared, substitution)
        arguments = specialization.format_arguments(generic.declared, substitution)
        return KernelInstance(
            generic.source,
            generic.options,
            declared,
            specialization.bindings(substitution),
            arguments,
        )

    @locks.without_forks()
    def _unit(self, target: Target) -> CheckedModule:
        from kernelabi.compiler.pipeline import compile_kernels
        from kernelabi.compiler.targets import backend_for

        with self._generic.lock:
            if (backend := backend_for(target)) not in self._units:
                try:
                    unit = compile_kernels([self._compile_request()], backend=backend)
                except CompileError as error:  # the compiler's frames would only bury the message
                    raise error.with_traceback(None) from error.__cause__
                self._units[backend] = unit
            return self._units[backend]

    def _entry(self, arguments: Sequence[object] | None, device: Device | None) -> Entry:
        generic = self._generic
        if arguments is not None and self._has_functions:
            specialization.require_same_functions(
                self._subject, generic.declared, self._substitution, arguments
            )
        if self._undecided and arguments is not None:
            verdict.check_count(
                self.name, [f"{n}: {t}" for n, t in generic.declared.items()], len(arguments)
            )
            substitution = specialization.deduced(
                self._subject, generic.declared, self._substitution, arguments
            )
            return generic.kernel(substitution)._entry(arguments, device)
        return self._entry_for(device._backend.target if device else default_target())

    def _entry_for(self, target: Target) -> Entry:
        generic = self._generic
        with generic.lock:
            if target not in self._entries:
                unit = self._unit(target)
                code = unit.compile(target)
                if generic.lints:
                    _enforce(code, generic.lints)
                image = Image(image_code(code, self._subject), linking.preparation(unit))
                (signature,) = image.tables.signatures.values()
                self._entries[target] = Entry(image, signature)
            return self._entries[target]

    def _parameter_names(self) -> Sequence[str]:
        return list(self._generic.declared)

    def __reduce__(self) -> str | tuple[object, ...]:
        return importable_name(self, self._generic.definition) or (
            _GenericKernel.kernel,
            (self._generic, self._substitution),
        )


def _enforce(code: Artifact, levels: Mapping[str, str]) -> None:
    if code.format == "ptx":
        linting.enforce(code.text, levels)
        return
    ((entry, metadata),) = CodeObject(code.data, str(code)).kernels.items()
    found = [linting.Lint(lint, entry, None, None, text) for lint, text in amd.costs(metadata)]
    linting.report(found, levels)
    if levels.get(amd.UNSEEN, "allow") != "allow":
        warnings.warn(f"{entry} was not checked: {amd.WHY_UNSEEN}.", LintWarning, stacklevel=2)


@overload
def kernel(function: Callable[P, None], /) -> PythonKernel[P]: ...
@overload
def kernel(
    *,
    max_threads: int | None = None,
    grid_ndim: int | None = None,
    block_ndim: int | None = None,
    boundscheck: bool = True,
    unsafe: bool = False,
    fastmath: bool | Literal["contract"] = False,
    lints: Mapping[str, str] | None = None,
) -> Callable[[Callable[P, None]], PythonKernel[P]]: ...
def kernel(
    function: Callable[..., object] | None = None,
    /,
    *,
    lints: Mapping[str, str] | None = None,
    **options: Any,
) -> Any:
    """Make a kernel of a typed Python function. Launches must keep within its hints.

    The `options` are `max_threads`, `grid_ndim`, `block_ndim`, `boundscheck`, `fastmath` and
    `unsafe`.
    """
    known = [*KernelOptions.__dataclass_fields__, "lints"]
    if unknown := set(options) - set(known):
        raise CompileError(f"`kernel` has no option `{min(unknown)}`. It has {', '.join(known)}.")
    try:
        checked, levels = KernelOptions(**options), linting.validate({} if lints is None else lints)
    except ValueError as error:
        raise CompileError(str(error)) from None

    def decorate(target: Callable[..., object]) -> PythonKernel[...]:
        return _GenericKernel(Definition(target), checked, levels).kernel({})

    return decorate if function is None else decorate(function)


def build(kernels: Iterable[PythonKernel[...]], target: Target) -> str:
    """What `standalone` gives for an NVIDIA target, as text."""
    return standalone(kernels, target).text


def standalone(kernels: Iterable[PythonKernel[...]], target: Target) -> Artifact:
    """One module with the kernels and their arrays' data. It needs no device, and runs no lint."""
    from kernelabi.compiler.pipeline import compile_kernels
    from kernelabi.compiler.targets import backend_for

    requests = [each._compile_request() for each in kernels]
    unit = compile_kernels(requests, is_standalone=True, backend=backend_for(target))
    return unit.compile(target)
