"""Links Python functions into CUDA C++ (`link=`), and C++ functions into Python (`extern`).

Each side's compiler describes the function, and the two descriptions must agree before any PTX is
joined. The compilers are imported on first use, since they are slow to load.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from kernelabi.abi import declarations
from kernelabi.abi.kinds import Parameter, of_cxx
from kernelabi.abi.signature import Prototype, VariableDeclaration
from kernelabi.abi.tables import table
from kernelabi.binaries.files import Binary
from kernelabi.devices import protocol
from kernelabi.errors import AbiError, CompileError, UnsupportedError
from kernelabi.lang.definitions import Definition
from kernelabi.lang.functions import DeviceFunction, Extern
from kernelabi.lang.variables import ARRAY_PREFIX
from kernelabi.ptx import link, parse
from kernelabi.runtime.image import Preparation, image_code
from kernelabi.runtime.modules import module_arrays
from kernelabi.runtime.modules.variables import ModuleVariable
from kernelabi.target import Target

if TYPE_CHECKING:
    from kernelabi import cxx
    from kernelabi.compiler import tree
    from kernelabi.compiler.pipeline import CheckedModule
    from kernelabi.compiler.targets.protocol import Linked


class CxxModule(Protocol):
    """What linking needs of a `Module`."""

    _source: cxx.Source | None
    _exports: CheckedModule | None

    @property
    def globals(self) -> Mapping[str, ModuleVariable]: ...


@dataclasses.dataclass(frozen=True)
class CxxLibrary:
    """A module, built to keep its `__device__` functions."""

    module: CxxModule
    source: cxx.Source

    def ptx(self, arch: str | None = None) -> str:
        from kernelabi import cxx

        source = dataclasses.replace(self.source, arch=arch or self.source.arch)
        ptx = with_exports(cxx.build(source).ptx, self.module._exports)
        shared = {each.symbol for each in _module_variables(ptx) if each.space == "global"}
        return link.indirect(ptx, shared)


def _module_variables(ptx: str) -> list[VariableDeclaration]:
    """The variables that programs can share. Addresses of functions differ in each program."""
    tables, module = table.read(ptx), parse(ptx)
    declared, functions = module.variables, module.functions
    return [
        variable
        for variable in tables.variables.values()
        if not any(each.symbol in functions for each in declared[variable.symbol].references)
    ]


def exports(source: cxx.Source, functions: Sequence[Any]) -> CheckedModule:
    """Compile the Python functions that `source` declares, and verify each declaration."""
    from kernelabi import cxx
    from kernelabi.compiler.pipeline import compile_exports

    if callable(functions):
        raise CompileError("`link` takes a list of functions: write link=[function].")
    for function in functions:
        if not isinstance(function, DeviceFunction):
            raise CompileError(
                f"`link` takes functions with `@ka.function(export=True)`, not {function!r}."
            )
    unit = compile_exports(functions)
    _require_linkable(unit, Target.named(source.arch))
    for compiled in unit.functions[: len(set(functions))]:
        declared = cxx.prototype(source, compiled.name)
        if declared.symbol != compiled.name:
            raise AbiError(
                f"C++ declares `{compiled.name}` with a mangled name.\n\n"
                'Fix: declare it `extern "C" __device__`.'
            )
        _verify(declared, _prototype(compiled))
    return unit


def linked(build: cxx.CompiledUnit, unit: CheckedModule | None) -> str | Binary:
    """Returns what a module loads: its C++, with the Python functions that it calls."""
    if unit is None:
        return image_code(build.runnable(), build.source.path or "The module")
    _require_linkable(unit, build.code.target)
    return with_exports(build.ptx, unit)


def _require_linkable(unit: CheckedModule, target: Target) -> None:
    from kernelabi.compiler.parse import Mistake
    from kernelabi.compiler.targets import backend_for

    if not backend_for(target).links_cxx:
        first = unit.functions[0]
        problem = f"`link=` exports `{first.name}` to C++, which cannot be done for {target}."
        raise first.source.error(Mistake(problem, "Write it in C++, or the kernel in Python."))


def with_exports(ptx: str, unit: CheckedModule | None) -> str:
    if unit is None:
        return ptx
    module = parse(ptx)
    exported = [function.name for function in unit.functions if function.is_exported]
    for name in exported:
        if name in module.functions and module.functions[name].body:
            raise CompileError(
                f"Both C++ and Python define `{name}`.\n\nFix: only declare it in C++."
            )
    library = unit.compile(Target.named(module.target)).text
    arrays = [symbol for symbol in parse(library).variables if symbol.startswith(ARRAY_PREFIX)]
    return link.link(ptx, library, [*exported, *arrays], "$python")


def extern(module: CxxModule, name: str, declaration: Callable[..., object]) -> Extern:
    """Verify a Python declaration of a `__device__` function of the module."""
    from kernelabi import cxx
    from kernelabi.compiler.pipeline import declare_extern

    if module._source is None:
        raise UnsupportedError("`extern` needs the module's C++ source, to verify the declaration.")
    source = dataclasses.replace(module._source, relocatable=True)
    prototype, definition = cxx.prototype(source, name), Definition(declaration)
    library = CxxLibrary(module, source)
    defined = parse(library.ptx()).functions.get(prototype.symbol)
    if defined is None or not defined.body:
        raise CompileError(
            f"The module has no code for `{name}`.\n\n"
            "Fix: define it as `__device__`, and neither `static` nor `inline`."
        )
    function = Extern(definition, prototype, library)
    _verify(_prototype(declare_extern(function)), prototype)
    return function


def preparation(unit: CheckedModule) -> Preparation:
    """A function that gives a loaded program its Constants, Globals and C++ variables."""

    def prepare(device: protocol.Device, program: protocol.Program) -> None:
        module_arrays.connect(unit.arrays, device, program)
        for linked in unit.libraries:
            _connect_library(linked, device, program)

    return prepare


def _connect_library(linked: Linked, device: protocol.Device, program: protocol.Program) -> None:
    assert isinstance(linked.library, CxxLibrary)
    module, ptx = linked.library.module, linked.library.ptx(device.target.arch)
    copied = {name: name + linked.suffix for name in link.reached_names(ptx, linked.functions)}
    for variable in _module_variables(ptx):
        symbol = variable.symbol + link.ADDRESS_SUFFIX * (variable.space == "global")
        if symbol in copied:
            module.globals[variable.name]._connect(device, program, copied[symbol])
    exported = module._exports.arrays if module._exports else {}
    arrays = {copied[symbol]: array for symbol, array in exported.items() if symbol in copied}
    module_arrays.connect(arrays, device, program)


def _prototype(function: tree.FunctionInstance) -> Prototype:
    from kernelabi.compiler.pipeline import device_parameters, device_result

    return Prototype(
        function.name, function.name, device_parameters(function), device_result(function)
    )


def _verify(caller: Prototype, callee: Prototype) -> None:
    """Compare arguments from caller to callee, and the result in the other direction."""
    subject = f"Function `{callee.name}`"
    declarations.verify(subject, caller.parameters, callee.parameters)
    if (caller.result is None) != (callee.result is None):
        has, declared = (
            ("a value", "without one") if callee.result else ("nothing", "with a result")
        )
        raise AbiError(
            f"{subject} returns {has}, and is declared {declared}.\n\nFix: make the two agree."
        )
    if caller.result and callee.result:
        given, taken = (Parameter("result", of_cxx(r)) for r in (callee.result, caller.result))
        declarations.verify(subject, [given], [taken])
    # The caller's compiler lays out the copies of by-value structs, so alignments must agree too.
    ours = [*(p.kind.layout for p in caller.parameters), caller.result]
    theirs = [*(p.kind.layout for p in callee.parameters), callee.result]
    for name, a, b in zip(
        [*(p.name for p in callee.parameters), "result"], ours, theirs, strict=True
    ):
        if a and b and bool(a.fields) != bool(b.fields):
            raise AbiError(
                f"{subject} has `{name}` as a struct on one side and a number on the other, and a "
                "call passes those differently.\n\nFix: give both sides the same type."
            )
        if a and b and (a.size, a.align) != (b.size, b.align):
            raise AbiError(
                f"{subject} passes `{name}` as {b.size} bytes aligned to {b.align}, and it is "
                f"declared as {a.size} bytes aligned to {a.align}.\n\n"
                "Fix: give both sides the same type, with the same `align=`."
            )
