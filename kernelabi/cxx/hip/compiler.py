"""Compiles a unit for an AMD GPU, and then keeps to the same way for its code and its layouts.

A file is taken to be written for hipcc, and a string for hiprtc. If that fails, the other way is
tried. The error that is reported is that of hipcc's way, which takes more.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from kernelabi.artifact import Artifact
from kernelabi.cxx import dependence, snapshots
from kernelabi.cxx.backends import Backend
from kernelabi.cxx.diagnostics import APPENDIX, Rejection
from kernelabi.cxx.hip import headers, options, pruning
from kernelabi.cxx.hip.backend import as_hipcc, with_hiprtc, without_libraries
from kernelabi.cxx.hip.pruning import HostPruner
from kernelabi.cxx.unit import STRING_NAME, Unit, line_directive
from kernelabi.dwarf import symbols
from kernelabi.dwarf.escapes import Restore
from kernelabi.errors import CompileError
from kernelabi.target import Target

CONSTANT_SECTION = "__ka_constant"

_MOST_ROUNDS = 16
_MOST_ERRORS = 5
# A struct that is only pointed to has no members without the second flag.
_DEBUG = ("-g", "-fstandalone-debug", "-fno-access-control")
# Nothing else tells these variables from `__device__` ones. Those that are `const` cannot share a
# section with the others, so each gets its own.
_DEBUG_OPENING = f"""\
#undef __constant__
#define __KA_QUOTED(number) #number
#define __KA_SECTION(number) section("{CONSTANT_SECTION}" __KA_QUOTED(number))
#define __constant__ __attribute__((constant, __KA_SECTION(__COUNTER__)))
"""
_UNKNOWN_NAME = re.compile(r"(?m)'(\w+)'(?: is unavailable| in namespace '.*')?$")
_UNDEFINED = re.compile(r"ld\.lld: error: undefined (?:\w+ )?symbol: (.*)")


class HipCompiler:
    """Compiles one unit, followed by an appendix of generated lines.

    An error in the user's text is a `CompileError`. One that may be in the appendix is a
    `Rejection`.
    """

    def __init__(self, unit: Unit) -> None:
        dependence.require_followable(unit)
        self._whole = unit
        self.restore_names: Restore = str  # Clang keeps names as they are written.
        self.pruner = HostPruner(unit)
        self.undefined: list[str] = []  # the functions and variables that other files must define
        self._placeholders: list[str] = []
        self._backend: Backend[bytes] | None = None

    @property
    def unit(self) -> Unit:
        """The unit without the host code that has been left out."""
        return self.pruner.unit

    def code(self, appendix: Sequence[str] = ()) -> Artifact:
        return self._compile("", appendix, ())

    def debug_build(self, appendix: Sequence[str], macros: str = "") -> Artifact:
        return self._compile(_DEBUG_OPENING + macros, appendix, _DEBUG)

    def check(self) -> None:
        """Raises `CompileError` if the unit does not compile even without an appendix."""
        try:
            self.code()
        except Rejection as rejection:
            raise rejection.error() from None

    def _compile(self, opening: str, appendix: Sequence[str], flags: Sequence[str]) -> Artifact:
        ways = [self._backend] if self._backend else self._ways()
        errors: dict[Backend[bytes], CompileError] = {}
        for backend in ways:
            try:
                data = self._linked(backend, opening, appendix, flags)
            except Rejection as rejection:
                found = pruning.errors_in(rejection.log)
                if self._backend or (found and all(map(_is_of_the_appendix, found))):
                    self._backend = backend
                    raise self._with_reasons(rejection) from None
                errors[backend] = self._explained(self._with_reasons(rejection))
                self.pruner = HostPruner(self._whole)
                if backend is as_hipcc and self._blames_a_library(found):
                    ways.insert(ways.index(backend) + 1, without_libraries)
            else:
                self._backend = backend
                return Artifact("hsaco", Target.named(self.unit.options.arch), data)
        raise errors[as_hipcc if headers.compilers_own() or len(errors) == 1 else with_hiprtc]

    def _ways(self) -> list[Backend[bytes]]:
        unit, command = self._whole, self._whole.options.command
        if command and command.is_hip and dependence.macros_that_matter(unit, "__HIPCC_RTC__"):
            return [as_hipcc]  # The other way could give types that its build does not have.
        return [with_hiprtc, as_hipcc] if unit.name == STRING_NAME else [as_hipcc, with_hiprtc]

    def _linked(
        self, backend: Backend[bytes], opening: str, appendix: Sequence[str], flags: Sequence[str]
    ) -> bytes:
        """Defines what the linker misses, so that a file can be measured without the others."""
        try:
            return self._pruned(backend, opening, [*appendix, *self._placeholders], flags)
        except Rejection as rejection:
            if not _UNDEFINED.search(rejection.log):
                raise
        bitcode = self._pruned(backend, opening, appendix, [*flags, "-fgpu-rdc"])
        functions, variables = _declared_only(bitcode)
        self.undefined = list(map(symbols.demangle, [*functions, *variables]))
        self._placeholders = [
            *(_placeholder(n, name, is_function=True) for n, name in enumerate(functions)),
            *(_placeholder(n, name, is_function=False) for n, name in enumerate(variables)),
        ]
        return self._pruned(backend, opening, [*appendix, *self._placeholders], flags)

    def _pruned(
        self, backend: Backend[bytes], opening: str, appendix: Sequence[str], flags: Sequence[str]
    ) -> bytes:
        closing = line_directive(APPENDIX) + "".join(f"{line}\n" for line in appendix)
        flags = [*options.for_hiprtc(self.unit.options), *flags]
        rejections: list[Rejection] = []
        while True:
            try:
                text = f"{opening}{self.unit.text}\n\n{closing}"
                return snapshots.compiled(backend, self.unit, text, flags)
            except Rejection as rejection:
                rejections.append(rejection)
            log = rejections[-1].log
            if f"'{pruning.HOST_ONLY}'" in log:  # The body was device code's after all.
                raise rejections[0]
            may_prune = (
                backend is not with_hiprtc and not self._backend and len(rejections) < _MOST_ROUNDS
            )
            if not (may_prune and self.pruner.prune(pruning.errors_in(log))):
                raise rejections[-1]

    def _blames_a_library(self, errors: Sequence[pruning.CompilerError]) -> bool:
        own = {self.unit.name, APPENDIX, *map(str, self.unit.includes.headers)}
        is_elsewhere = any(error.spots[0].file not in own for error in errors)
        return is_elsewhere and bool(headers.dispensable(self.unit))

    def _with_reasons(self, rejection: Rejection) -> Rejection:
        """Says of each name that is unknown because it was left out why it was."""

        def explained(found: re.Match[str]) -> str:
            if reason := self.pruner.removed.get(found[1]):
                return f"{found[0]}, whose declaration does not compile ({reason})"
            return found[0]

        return Rejection(_UNKNOWN_NAME.sub(explained, rejection.log), rejection.files)

    def _explained(self, rejection: Rejection) -> CompileError:
        errors = [each.text for each in pruning.errors_in(rejection.log)]
        shortened = Rejection("".join(errors[:_MOST_ERRORS])) if errors else rejection
        return shortened.error(self._advice(rejection))

    def _advice(self, rejection: Rejection) -> str:
        if (header := rejection.missing_header).startswith("hip/"):
            return f"{header} is not built into hiprtc. Install HIP's headers with ROCm."
        if not headers.compilers_own():
            return "Host code and the standard library's headers need g++ to be installed."
        if header:
            return f"If {header} is the project's, name its folder with -I."
        read = rejection.files
        absent = [h for h in headers.dispensable(self.unit) if not any(f.endswith(h) for f in read)]
        return f"{', '.join(absent)}: not installed, and taken as empty." * bool(absent)


def _is_of_the_appendix(error: pruning.CompilerError) -> bool:
    return any(spot.file == APPENDIX for spot in error.spots)


def _declared_only(bitcode: bytes) -> tuple[list[str], list[str]]:
    """Lists the functions and the variables that bitcode uses, and that no library defines."""
    import llvmlite.binding as llvm

    def wanted(value: llvm.ValueRef) -> bool:
        is_shared = "addrspace(3)" in str(value.type)
        is_builtin = value.name.startswith(("llvm.", "__oc"))
        return bool(value.is_declaration) and not (is_shared or is_builtin)

    module = llvm.parse_bitcode(bitcode, llvm.create_context())
    functions, variables = filter(wanted, module.functions), filter(wanted, module.global_variables)
    return [each.name for each in functions], [each.name for each in variables]


def _placeholder(number: int, symbol: str, is_function: bool) -> str:
    label = f'__asm__("{symbol}")'
    if not is_function:
        return f"__device__ char __ka_variable{number} {label};"
    head = f"__attribute__((device, weak)) void __ka_function{number}()"
    return f"{head} {label}; {head} {{ __builtin_trap(); }}"
