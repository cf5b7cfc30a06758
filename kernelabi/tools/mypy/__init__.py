"""The mypy plugin, for what the stubs cannot say. Name `kernelabi.tools.mypy` in mypy's `plugins`.

It reads only mypy's own types, imports none of the program, and keeps no state between hooks, so
the cache and the daemon need nothing from it.

queries         what a mypy type means to a kernel
syntax          what mypy's tree says of the code around a hook
aliases         types that are named by unpacking
declarations    a kernel's `def`
bodies          code that is valid only in a kernel's body
literals        literals, and the variables that start as one
arithmetic      the types of results
variables       what a TypeVar stands for in a call
functions       the calls of a `@function`
launches        the arguments of a launch
shapes          the axes and elements of arrays
writes          assignments to a part of a Struct
constructors    calls that make a Struct, a number or an array
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mypy.nodes import SymbolNode, TypeInfo, Var
from mypy.plugin import (
    AnalyzeTypeContext,
    AttributeContext,
    ClassDefContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
)
from mypy.types import FunctionLike, Type
from mypy.version import __version__

# mypy promises no stable interface. It reports an error here in one line, but one in `plugin` with
# a traceback.
if tuple(map(int, __version__.split(".")[:2])) < (1, 20):
    raise ImportError(f"it needs mypy 1.20 or later, not {__version__}: `pip install -U mypy`")

from kernelabi.tools.mypy import (
    aliases,
    arithmetic,
    bodies,
    constructors,
    declarations,
    functions,
    launches,
    literals,
    queries,
    shapes,
    writes,
)

_SHARED_SLICE = f"{queries.STUBS}.parameters.SharedSlice"
_LAUNCHES = {
    "kernelabi.runtime.launch.kernel.Kernel.check",
    "kernelabi.runtime.launch.kernel.Kernel.launch",
    "kernelabi.runtime.launch.kernel.Launch.__call__",
    "kernelabi.runtime.modules.python_kernel.PythonKernel.check",
    "kernelabi.runtime.modules.python_kernel.PythonKernel.launch",
}
_TABLES = [f"{queries.STUBS}.variables.{name}" for name in ("Constant", "Global")]
_INDEXED = [
    *(f"{queries.VECTOR}{size}" for size in (2, 3, 4)),
    *(f"{queries.STUBS}.matrices.Mat{size}" for size in (2, 3, 4)),
    queries.FIXED_ARRAY,
]
_EXTENTS = {
    *(f"{queries.STUBS}.intrinsics.Position.{axis}" for axis in "xyz"),
    *(
        f"{queries.STUBS}.parameters.{base}.{name}"
        for base in ("Line", "_Plane", "_Volume", "_Batch")
        for name in ("shape", "size")
    ),
}
_FUNCTIONS: dict[str, Callable[[FunctionContext], Type]] = {
    **declarations.HOOKS,
    **dict.fromkeys(arithmetic.OF_SEVERAL, arithmetic.meet),
    **dict.fromkeys(arithmetic.OF_TWO_VECTORS, arithmetic.compare),
    **dict.fromkeys(arithmetic.OF_COMPLEX_LITERALS, arithmetic.make_complex),
    **dict.fromkeys(arithmetic.INDICES, arithmetic.give_index),
    **dict.fromkeys(queries.SCALARS, constructors.allow_indirect_cast),
    **dict.fromkeys(arithmetic.COLLECTIVES, arithmetic.refuse_bool),
    **dict.fromkeys(_TABLES, shapes.count_axes),
    **dict.fromkeys(("<dict>", "<list>", "<set>"), constructors.collect_types),
    "builtins.abs": arithmetic.keep_type,
    "builtins.len": arithmetic.give_length,
    f"{queries.STUBS}.structs.dtype": shapes.remember_struct,
    bodies.SPREAD: bodies.as_tuple,
    **literals.CONVERSIONS,
}
_METHODS: dict[str, Callable[[MethodContext], Type]] = {
    **declarations.HOOKS,
    **dict.fromkeys(_LAUNCHES, launches.check_arguments),
    **dict.fromkeys(arithmetic.OF_SEVERAL, arithmetic.meet),
    **dict.fromkeys(arithmetic.EQUALITIES, arithmetic.compare),
    **dict.fromkeys(arithmetic.INTEGER_OPERATORS, arithmetic.widen),
    **dict.fromkeys(arithmetic.OF_COMPLEX_LITERALS, arithmetic.make_complex),
    **{name: partial(arithmetic.scale, name) for name in arithmetic.SCALINGS},
    **dict.fromkeys(literals.TOTALS, literals.keep_open),
    **{f"{name}.__setitem__": writes.check_element for name in _INDEXED},
    **{f"{name}.__getitem__": shapes.index_table for name in _TABLES},
    **{f"{name}.__iter__": shapes.iterate_table for name in _TABLES},
    "builtins.str.__getitem__": bodies.give_bytes,
    "builtins.str.__iter__": bodies.give_bytes,
}


class _Plugin(Plugin):
    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if fullname == _SHARED_SLICE:
            return declarations.shared_slice
        module = (self._modules or {}).get(fullname.rpartition(".")[0])
        node = self._find(fullname) if module else None
        named = aliases.unpacked(module, node) if module and isinstance(node, Var) else None
        return partial(aliases.analyze, named) if named else None

    def get_function_signature_hook(
        self, fullname: str
    ) -> Callable[[FunctionSigContext], FunctionLike] | None:
        if fullname in queries.SCALARS:
            return constructors.allow_cast
        if fullname in arithmetic.EXTREMES:
            return arithmetic.allow_vectors
        if fullname.startswith("math."):
            return arithmetic.allow_in_math
        node = self._find(fullname)
        is_dataclass = isinstance(node, TypeInfo) and "dataclass" in node.metadata
        return constructors.allow_lengths if is_dataclass else None

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        if hook := _FUNCTIONS.get(fullname) or _library_hook(fullname):
            return hook
        if self._is_struct(fullname):
            return constructors.deduce_types
        node = self._find(fullname)
        is_ours = functions.mutated_parameters(node) is not None
        return partial(functions.check_call, node) if node and is_ours else None

    def get_method_signature_hook(
        self, fullname: str
    ) -> Callable[[MethodSigContext], FunctionLike] | None:
        if fullname in _LAUNCHES:
            return launches.take_any_types
        return functions.allow_literals if self._method(fullname) else None

    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if hook := _METHODS.get(fullname) or _library_hook(fullname):
            return hook
        method = self._method(fullname)
        return partial(functions.check_call, method) if method else None

    def get_customize_class_mro_hook(
        self, fullname: str
    ) -> Callable[[ClassDefContext], None] | None:
        return constructors.restore_cast if fullname in queries.SCALARS else None

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return constructors.add_to_struct if self._is_struct(fullname) else None

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        if fullname in _EXTENTS:
            return arithmetic.give_extent
        return writes.check_field if self._is_struct(fullname.rpartition(".")[0]) else None

    def _method(self, fullname: str) -> SymbolNode | None:
        """Return a method that has `@function`, which the named class may inherit."""
        owner, _, name = fullname.rpartition(".")
        info = self._find(owner)
        found = info.get(name) if isinstance(info, TypeInfo) else None
        return (
            found.node if found and functions.mutated_parameters(found.node) is not None else None
        )

    def _is_struct(self, fullname: str) -> bool:
        info = self._find(fullname)
        return isinstance(info, TypeInfo) and info.has_base(queries.FIELDS)

    def _find(self, fullname: str) -> SymbolNode | None:
        found = self.lookup_fully_qualified(fullname)
        return found.node if found else None


def _library_hook(fullname: str) -> Callable[[queries.Call], Type] | None:
    if fullname.startswith(("math.", "numpy.ufunc.", "numpy._typing._ufunc.")):
        return arithmetic.of_library
    return constructors.keep_dtype if fullname.startswith("numpy.") else None


def plugin(version: str) -> type[Plugin]:
    return _Plugin
