"""Chooses NVRTC or nvcc for a unit, and then uses the same one for its code and its layouts.

NVRTC is tried first, unless the unit is known to be built by nvcc. If the first choice fails, the
other is tried, and the error of the one that got further is reported.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Sequence

from kernelabi.amd import targets as amd
from kernelabi.artifact import Artifact
from kernelabi.cxx import dependence, options, snapshots
from kernelabi.cxx.backends import Backend, with_nvcc, with_nvrtc, with_nvrtc_as_device_code
from kernelabi.cxx.diagnostics import APPENDIX, Rejection
from kernelabi.cxx.unit import STRING_NAME, Unit, line_directive
from kernelabi.errors import CompileError
from kernelabi.nvidia import nvcc, targets, toolkit

_DEBUG = ("-G", "--device-debug")
_HIDES_TYPES = re.compile(r"--?(lineinfo|generate-line-info|(dopt|Ofc|Ofast-compile)\b.*)")
_STRING_FILE = re.compile(rf'^(\s*\.file\s+\d+ ").*/(?={STRING_NAME}"|{APPENDIX}")', re.MULTILINE)

# Debug information reports wchar_t as int, but keeps typedef names, so make it a typedef. nvcc's
# omits __grid_constant__ parameters, so remove that qualifier.
_DEBUG_OPENING = """\
typedef wchar_t __ka_wchar_t;
#define wchar_t __ka_wchar_t
#undef __grid_constant__
#define __grid_constant__
"""


class Compiler:
    """Compiles one unit, followed by an appendix of generated lines.

    An error in the user's text is a `CompileError`. One that may be in the appendix is a
    `Rejection`.
    """

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.restore_names = unit.restore_names
        self._backend: Backend[str] | None = None

    def code(self, appendix: Sequence[str] = ()) -> str:
        """Returns the PTX for the user's own options, with line information."""
        flags = self.unit.options.flags
        ptx = self._compile("", appendix, flags if self._debug else [*flags, "-lineinfo"])
        return _STRING_FILE.sub(r"\1", ptx)

    def debug_info(self, appendix: Sequence[str], macros: str = "") -> str:
        """Returns PTX with DWARF. `__CUDACC_DEBUG__` is hidden, since it could change a type."""
        flags = [flag for flag in self.unit.options.flags if not _HIDES_TYPES.fullmatch(flag)]
        debug = [] if self._debug else ["-G", "-U__CUDACC_DEBUG__"]
        return self._compile(_DEBUG_OPENING + macros, appendix, [*flags, *debug])

    def debug_build(self, appendix: Sequence[str], macros: str = "") -> Artifact:
        return Artifact.of_ptx(self.debug_info(appendix, macros), self.unit.options.arch)

    def check(self) -> None:
        """Raises `CompileError` if the unit does not compile even without an appendix."""
        try:
            self.code()
        except Rejection as rejection:
            raise rejection.error() from None

    @property
    def _debug(self) -> bool:
        return any(flag in _DEBUG for flag in self.unit.options.flags)

    @functools.cached_property
    def _architecture_list(self) -> str:
        """Defines the macro for all of a command's targets, though we compile for one."""
        name, command = "__CUDA_ARCH_LIST__", self.unit.options.command
        if not (command and command.by_nvcc and self.unit.words(name)):
            return ""
        numbers = sorted({10 * targets.parse(arch).number for arch in command.architectures} - {0})
        return options.directives([f"-D{name}={','.join(map(str, numbers))}"] if numbers else [])

    def _compile(self, opening: str, appendix: Sequence[str], flags: Sequence[str]) -> str:
        text = f"{self._architecture_list}{opening}{self.unit.text}\n\n"
        if appendix:
            text += line_directive(APPENDIX) + "\n".join(appendix) + "\n"
        flags = [f"-arch={self.unit.options.arch}", "-w", "-frandom-seed=1", *flags]
        if self._backend is not None:
            listed = dataclasses.replace(self.unit, knows_headers=True)
            return snapshots.compiled(self._backend, listed, text, flags)

        rejections = []
        backend: Backend[str] | None = self._first()
        while backend is not None:
            self._backend = backend
            try:
                return snapshots.compiled(backend, self.unit, text, flags)
            except Rejection as rejection:
                if rejection.only_appendix:
                    raise
                rejections.append(rejection)
            backend = self._fallback(backend, rejections[0])
        self._backend = None
        raise self._explained(*rejections)

    def _first(self) -> Backend[str]:
        """Chooses the compiler to try first."""
        unit = self.unit
        dependence.require_followable(unit)
        if unit.backend == "auto" and self._prefers_nvcc:
            return with_nvcc
        if (
            unit.backend == "auto"
            and self._has_cuda_command
            and (cause := dependence.on_nvcc(unit))
        ):
            raise CompileError(
                f"Its types may depend on {cause}, so only nvcc can measure them as its command "
                f"would. {nvcc.how_to_get()}",
                file=unit.name,
            )
        return with_nvcc if unit.backend == "nvcc" else with_nvrtc

    @property
    def _has_cuda_command(self) -> bool:
        """Whether a compilation database builds the unit as CUDA."""
        command = self.unit.options.command
        return command is not None and command.language == "cuda"

    @functools.cached_property
    def _prefers_nvcc(self) -> bool:
        unit = self.unit
        is_wanted = self._has_cuda_command or (
            unit.written_for == "nvcc" and dependence.on_nvcc(unit)
        )
        return bool(is_wanted) and nvcc.is_usable()

    def _fallback(self, backend: Backend[str], first: Rejection) -> Backend[str] | None:
        if self.unit.backend != "auto":
            return None
        if self._prefers_nvcc:
            is_needed = self._has_cuda_command and dependence.on_nvcc(self.unit)
            return with_nvrtc if backend is with_nvcc and not is_needed else None
        if backend is with_nvrtc and nvcc.find():
            return with_nvcc
        if backend is not with_nvrtc_as_device_code and first.suggests_host_code:
            return with_nvrtc_as_device_code
        return None

    def _explained(self, first: Rejection, *later: Rejection) -> CompileError:
        """Returns the error of the compiler that got furthest, with advice."""
        if self._prefers_nvcc:
            return _with_advice(first)
        if later and nvcc.find() and later[0].gets_past(first):
            return _with_advice(later[0])
        if self.unit.backend != "nvcc" and first.has_letters_beyond_ascii:
            if self.unit.backend == "auto" and nvcc.find():
                return _with_advice(later[0])
            return _with_advice(
                first, f"Names beyond ASCII need nvcc, not NVRTC. {nvcc.how_to_get()}"
            )
        if self.unit.backend == "nvcc" or not first.suggests_host_code:
            return _with_advice(first)
        if self.unit.backend == "nvrtc":
            return _with_advice(first, "NVRTC takes no host code; nvcc does, with backend='auto'.")
        if not nvcc.find():
            return _with_advice(
                first, f"Host code and the host's headers need nvcc. {nvcc.how_to_get()}"
            )
        if later[0].diagnostics:
            return _with_advice(later[0])
        return _with_advice(first, f"nvcc takes host code, but it did not run:\n{later[0].log}")


def _with_advice(rejection: Rejection, otherwise: str = "") -> CompileError:
    header = rejection.missing_header
    if not header:
        return rejection.error(otherwise)
    if header.startswith("hip/"):
        return rejection.error(f"This is HIP. Name an AMD GPU, as in --arch {amd.DEFAULT}.")
    ours = f"If {header} is the project's, name its folder with -I."
    return rejection.error(toolkit.how_to_get(header) or f"{ours}\n{otherwise}")
