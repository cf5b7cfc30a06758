"""Asks the compiler for the facts that its debug information leaves out.

CUDA's DWARF has no alignments, no base types of enums, and no members for a struct that is only
pointed to. A probe is a line of C++ that instantiates `__ka_facts` with a type, and the members of
that struct encode the answers. Answers are matched to types by their DWARF entries, never by name.
So a probe can be a guess: one that fails to compile is dropped, and one that names another type
does no harm.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Protocol

from kernelabi.artifact import Artifact
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.unit import Unit
from kernelabi.dwarf.escapes import Restore
from kernelabi.dwarf.scalars import VECTOR_PREFIX

FACTS = "__ka_facts<"
NUMBERED = "__ka_numbered<"
# Every build probes this struct, to show that the compiler's answers are understood.
KNOWN, KNOWN_ALIGNMENT = "__ka_known", 32
_ANY_NAMESPACE = "__ka_any"
_PARAMETERS = "__ka_probe_parameters"
_EXPRESSION = re.compile(r"[\w\s:<>,*&()\[\]\xa0-\U000effff-]+")
_VECTOR = re.compile(rf"{VECTOR_PREFIX}[2-4]")
_TYPE_OF_A_MEMBER = r"\b(\w+)[\s*]+\w+\s*[;,\[]"
_MOST_GUESSES = 64

# `__ka_core` strips pointers, arrays and qualifiers. The pragma allows access to private members.
_PRELUDE = """\
#pragma pack()
#pragma nv_diag_suppress 265, 269, 330, 410
template <class _T, bool = __is_class(_T) || __is_union(_T) || __is_enum(_T)>
struct __ka_strip { typedef char __t; };
template <class _T> struct __ka_strip<_T, true> { typedef _T __t; };
template <class _T> struct __ka_bare { typedef _T __t; };
template <class _T> struct __ka_bare<const _T> : __ka_bare<_T> {};
template <class _T> struct __ka_bare<volatile _T> : __ka_bare<_T> {};
template <class _T> struct __ka_bare<const volatile _T> : __ka_bare<_T> {};
template <class _T> using __ka_core = typename __ka_strip<typename __ka_bare<_T>::__t>::__t;
template <class _T> struct __ka_strip<_T*, false> { typedef __ka_core<_T> __t; };
template <class _T> struct __ka_strip<_T* __restrict__, false> { typedef __ka_core<_T> __t; };
template <class _T> struct __ka_strip<_T&, false> { typedef __ka_core<_T> __t; };
template <class _T> struct __ka_strip<_T&&, false> { typedef __ka_core<_T> __t; };
template <class _T> struct __ka_strip<_T[], false> { typedef __ka_core<_T> __t; };
template <class _T, size_t _N> struct __ka_strip<_T[_N], false> { typedef __ka_core<_T> __t; };

template <int _N, class _T, class... _A> struct __ka_nth : __ka_nth<_N - 1, _A...> {};
template <class _T, class... _A> struct __ka_nth<0, _T, _A...> { typedef _T __t; };
template <int _N, class _R, class... _A>
__device__ __ka_core<typename __ka_nth<_N + 1, _R, _A...>::__t>* __ka_parameter(_R (*)(_A...));

template <int _N, class _T> struct __ka_numbered { _T __value; };
template <class _T, bool = true> struct __ka_sort { enum { __v = 1 }; };
template <class _T> struct __ka_sort<_T, (sizeof(_T) >= 0)> {
    enum { __v = __is_enum(_T) ? 4 : __is_abstract(_T) ? 3 : 2 };
};
template <class _T, int = __ka_sort<_T>::__v>
struct __ka_facts { char __align[1]; _T* __incomplete; };
template <class _T> struct __ka_facts<_T, 2> { char __align[alignof(_T)]; _T __value; };
template <class _T> struct __ka_facts<_T, 3> { char __align[1]; _T* __abstract; };
template <class _T>
struct __ka_facts<_T, 4> { char __align[alignof(_T)]; __underlying_type(_T) __base; _T __value; };
template <class _T> __device__ void __ka_probe(__ka_facts<_T>* __facts) { __facts->__align[0] = 0; }
template <class... _A> __device__ void __ka_probe_parameters(void (*)(_A...)) {
    int __each[] = {0, (__ka_probe<__ka_core<_A>>(0), 0)...};
}
""".splitlines()
# Clang optimises its debug builds, which would remove the probes along with their types.
_UNOPTIMISED = "#pragma clang optimize off"
_KEPT = "__device__ void (*__ka_kept)() = __ka_all;"


class DeviceCompiler(Protocol):
    """What measuring needs of either vendor's compiler."""

    restore_names: Restore

    @property
    def unit(self) -> Unit: ...

    def debug_build(self, appendix: Sequence[str], macros: str = "") -> Artifact: ...

    def check(self) -> None: ...


def parameter_of(function: str, index: int) -> str:
    """Names the type of a parameter of the expression `function`. Index -1 is its result."""
    return f"decltype(__ka_parameter<{index}>({function}))"


def parameters_of(kernel: str) -> str:
    """Returns one probe for all of a kernel's parameters, which is far cheaper than many."""
    return f"{_PARAMETERS}((decltype(&{kernel}))0)"


def member_of(record: str, member: str) -> str:
    return f"decltype(__ka_core<{record}>::{member})"


def anywhere(name: str) -> tuple[str, str]:
    """Returns the expressions to try for a name whose namespace is unknown."""
    return f"::{name}", f"{_ANY_NAMESPACE}::{name}"


class Probes:
    """The probes tried on one unit. They follow the `fixed` lines, which must compile."""

    def __init__(self, compiler: DeviceCompiler, fixed: Sequence[str]) -> None:
        self._compiler = compiler
        self.restore_names = compiler.restore_names
        self._fixed = fixed
        self._asked: dict[str, str] = {}  # the line of C++ for each expression
        self._failed: set[str] = set()  # the lines that did not compile

    def usable(self, expression: str) -> bool:
        return (
            bool(_EXPRESSION.fullmatch(expression))
            and self._asked.get(expression) not in self._failed
        )

    def is_new(self, expression: str) -> bool:
        return expression not in self._asked

    def likely_members(self) -> list[str]:
        """Guesses which types are members of others. Probing them early saves compiles."""
        unit = self._compiler.unit
        used = dict.fromkeys(unit.words(_TYPE_OF_A_MEMBER))
        names = [*filter(_VECTOR.fullmatch, used)]
        names += (name for name in unit.type_names() if name.rpartition("::")[2] in used)
        return [f"::{name}" for name in names[:_MOST_GUESSES]]

    def ask(self, expressions: Iterable[str]) -> Artifact:
        """Compiles these and all earlier probes, and returns code with debug information."""
        for expression in filter(self.usable, expressions):
            is_call = expression.startswith(_PARAMETERS)
            probe = expression if is_call else f"__ka_probe<__ka_core<{expression}>>(0)"
            self._asked[expression] = self.restore_names(f"{probe};")
        namespaces, is_clang = self._namespaces(), self._compiler.unit.is_for_amd
        while True:
            guesses = [line for line in namespaces if line not in self._failed]
            probes = [line for line in self._asked.values() if line not in self._failed]
            # The fixed lines come first, so that a caller can tell them by their numbers.
            lines = [
                *self._fixed,
                *[_UNOPTIMISED] * is_clang,
                *_PRELUDE,
                *guesses,
                f"struct alignas({KNOWN_ALIGNMENT}) {KNOWN} {{ char __c; }};",
                f"__device__ void __ka_all() {{ __ka_probe<{KNOWN}>(0);",
                *probes,
                "}",
                *[_KEPT] * is_clang,
            ]
            try:
                return self._compiler.debug_build(lines)
            except Rejection as rejection:
                blamed = {line for n, line in enumerate(lines, 1) if n in rejection.appendix_lines}
                droppable = blamed.intersection([*guesses, *probes])
                if not droppable or blamed.intersection(self._fixed):
                    raise
                self._failed |= droppable

    def _namespaces(self) -> list[str]:
        if not any(_ANY_NAMESPACE in expression for expression in self._asked):
            return []
        names = self._compiler.unit.words(r"\bnamespace\s+([\w:]+)\s*\{")
        directives = ["", *(f"using namespace {name};" for name in names)]
        return [f"namespace {_ANY_NAMESPACE} {{ {directive} }}" for directive in directives]
