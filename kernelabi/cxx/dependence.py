"""Tells whether a unit's layouts may depend on which compiler or GPU it is built for.

No layout is computed here. The answer decides whether NVRTC may replace nvcc, and whether this
machine's compilers may replace those of a build command. The text is first reduced to what can
affect a type, by removing comments, functions and unused macros. The rest is searched for the
macros that compilers predefine.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kernelabi.amd import targets as amd
from kernelabi.cxx import dialects, options, outline
from kernelabi.cxx.source import Command
from kernelabi.cxx.unit import Unit
from kernelabi.errors import CompileError
from kernelabi.nvidia import effects, targets

OF_AN_AMD_GPU = r"\b(?:__gfx\w+|__GFX\w+|__AMDGCN_WAVEFRONT_SIZE\w*|warpSize)\b"

_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(\w*)(.*)")
_GUARD = re.compile(
    r"#[ \t]*if\w*[ \t!(]+(?:defined[ \t(]*)?(\w+)[ \t)]*\s+#[ \t]*define[ \t]+\1\s*\n"
)
_SHAPES_TYPES = re.compile(
    r"\b(__global__|constexpr|auto|struct|class|union|enum|virtual|typedef)\b"
)
_FUNCTION = re.compile(r"[^;{}]*\)[\s\w&]*\{\s*\}")
_PIECE = re.compile(r"[^;{}]*(?:\{\s*\}|[;{}])|[^;{}]+")

_RESERVED = re.compile(
    r"\b(?:_[_A-Z]\w*|linux|unix|[A-Z\d_]+_(?:MAX|MIN|BIT|WIDTH)|BYTE_ORDER|CUDA\w*_VERSION)\b"
)
# On Linux, these are either undefined or the same in every compiler.
_ALIKE = re.compile(
    r"__cplusplus|__CUDACC__|__CUDA_ARCH\w*|__CUDACC_(DEBUG|RDC)__|_+(WIN(32|64|DOWS)|MSC_VER)_*"
    r"|__(APPLE|MACH|CYGWIN|MINGW\d+|ANDROID|EMSCRIPTEN|FreeBSD|OPENCL\w*)__|__HIP\w*|_M_\w+"
)
# These differ under NVRTC, so they matter in declarations as well as in `#if`.
_VALUED = re.compile(
    r"\b(?:__(?:SIZEOF_\w+|\w+_TYPE|BIGGEST_ALIGNMENT|GNUC\w*|x86_64|aarch64|linux|NVCC)__"
    r"|__CUDACC_(?:RTC|VER)\w+|__WORDSIZE|u?int_fast\d+_t|max_align_t)\b"
)
_GPU_MACRO = re.compile(r"\b__CUDA_ARCH\w+")
# Testing only whether the macro is defined gives the same answer on every GPU.
_IS_DEFINED = re.compile(r"(?m)(defined\W*|^\s*(?=\w+\s*$))__CUDA_ARCH(_LIST)?__")
_BIT_FIELD = re.compile(r"\w\s*:\s*\w+\s*[;,]")
_PACKED = re.compile(r"pragma\W+pack|\b(__)?packed")
_UNDER_PACKING = re.compile(rf"{_BIT_FIELD.pattern}|align|\b(float|double|u?int)[24]\b")
# A macro that expands only to these qualifiers cannot change a type.
_QUALIFIERS = re.compile(
    r"(\s|extern|\"C\"|static|inline|__(host|device|(force|no)?inline|restrict|cdecl|stdcall)(__)?"
    r"|__declspec\(dll\w+\)|__attribute__\s*\(\(\s*(visibility\s*\(\"\w+\"\)|\w*inline\w*)\s*\)\))*+"
)
# CUDA needs gcc 5 or later, so only a comparison with a later version matters.
_OF_A_VERSION = r"__GNUC__(?=\s*(?:\*|[<>=!]+\s*(?:\d\d|[5-9])))"
_OF_CLANG = r"__clang\w*|__llvm__|__has_(?:feature|extension|builtin)"
_OF_CLANGS_CUDA = r"__CUDA__|__NVCC\w*|__CUDACC_VER\w*|__NVPTX__"


class _TypeText(NamedTuple):
    code: str  # declarations, `#pragma pack` and the values of the macros that they use
    conditions: str  # the `#if` expressions that guard that code


def on_nvcc(unit: Unit) -> str:
    """Names something that NVRTC may treat differently from nvcc, or returns ""."""
    if name := next(_compiler_macros(unit), None):
        return f"`{name}`"
    code = _type_text(unit).code
    if found := _VALUED.search(code):
        return f"`{found[0]}`"
    if _PACKED.search(code) and _BIT_FIELD.search(code):
        return "packed bit-fields"
    if not unit.includes.complete:
        return "a header that a macro names"
    unusual = (re.match("-iquote|-imacros", flag) for flag in unit.options.paths)
    return next((f"`{found[0]}`" for found in unusual if found), "")


def on_the_gpu(unit: Unit) -> bool:
    """Whether the types may differ between architectures, or between host and device."""
    return "__CUDA_ARCH" in "".join(_type_text(unit))


def on_the_host(unit: Unit) -> bool:
    """Whether g++ may lay out the same declarations differently from a device compiler."""
    if any(map(effects.SHAPES_HOST_TYPES.fullmatch, unit.options.host_flags)):
        return True
    code = _type_text(unit).code
    return bool(unit.options.command and _PACKED.search(code) and _UNDER_PACKING.search(code))


def require_followable(unit: Unit, is_for_device: bool = True) -> None:
    """Raises `CompileError` if the types depend on a compiler or GPU that we cannot use."""
    if (command := unit.options.command) is None:
        return
    if unit.is_for_amd and is_for_device:  # Every HIP compiler is clang, as hiprtc is.
        _require_named_gpu(unit, command)
        return
    if (other := command.other_compiler) and (name := _compiler_test(other, unit)):
        raise CompileError(
            f"Its types may depend on `{name}`, and its command runs {other}. kernelabi measures "
            "with this machine's nvcc and g++, so give it the database of a build with those.",
            file=unit.name,
        )
    if unit.is_for_amd or all(targets.parse(a).is_supported for a in command.architectures):
        return
    reduced = _type_text(unit)
    asked = set(_GPU_MACRO.findall(f"{reduced.code}\n{_IS_DEFINED.sub('', reduced.conditions)}"))
    asked = asked if is_for_device else asked & {"__CUDA_ARCH_LIST__"}
    numbers = [targets.parse(arch).number for arch in command.architectures]
    if asked and not min(numbers):
        raise CompileError(
            f"Its types may depend on `{min(asked)}`, and its command builds for "
            f"`{command.architectures[numbers.index(0)]}`, which names no GPU. "
            "Name those to check with --arch.",
            file=unit.name,
        )
    nearest = min((n for n in numbers if n >= targets.OLDEST), default=targets.OLDEST)
    tests = re.findall(r".*__CUDA_ARCH(?:_LIST)?__.*", reduced.conditions)
    bounds = map(int, re.findall(r"\b\d{3,4}\b", " ".join(tests)))
    if asked and any(10 * min(numbers) <= bound <= 10 * nearest for bound in bounds):
        raise CompileError(
            f"Its types may depend on `{min(asked)}`, and its command builds for "
            f"sm_{min(numbers)}, which kernelabi cannot. To check only newer GPUs, name them with "
            "--arch.",
            file=unit.name,
        )


def macros_that_matter(unit: Unit, pattern: str) -> set[str]:
    """Returns the names that match `pattern` and may affect a type."""
    return set(re.findall(pattern, "\n".join(_type_text(unit))))


def _require_named_gpu(unit: Unit, command: Command) -> None:
    vague = [arch for arch in command.architectures if not amd.parse(arch).processor]
    if command.is_hip and vague and (asked := macros_that_matter(unit, OF_AN_AMD_GPU)):
        raise CompileError(
            f"Its types may depend on `{min(asked)}`, and its command builds for `{vague[0]}`, "
            "which names no GPU. Name those to check with --arch.",
            file=unit.name,
        )


def _compiler_test(compiler: str, unit: Unit) -> str:
    """Names a macro that the text tests and `compiler` may define differently from gcc."""
    command = unit.options.command
    if re.search("clang|hipcc", compiler):
        is_cuda = command and command.language == "cuda" and not (command.by_nvcc or command.is_hip)
        pattern = "|".join([_OF_A_VERSION, _OF_CLANG, *[_OF_CLANGS_CUDA] * bool(is_cuda)])
    elif re.search(r"gcc|g\+\+", compiler):
        pattern = _OF_A_VERSION
    else:
        return next(_compiler_macros(unit), "")
    found = re.search(pattern, _type_text(unit).conditions)
    return found[0] if found else ""


def _compiler_macros(unit: Unit) -> Iterator[str]:
    """Yields the reserved names that conditions test, except for include guards."""
    guards = {name for text in _texts(unit) for name in _GUARD.findall(text)}
    names = _RESERVED.findall(_type_text(unit).conditions)
    return (name for name in names if name not in guards and not _ALIKE.fullmatch(name))


def _texts(unit: Unit) -> tuple[str, ...]:
    """Returns the user's texts. Our bundled headers give the same types in any compiler."""
    headers = unit.includes.headers.items()
    own = (text for path, text in headers if not path.is_relative_to(dialects.BUNDLED_HEADERS))
    given = options.directives(unit.options.command_macros)
    return tuple(map(_without_code, (given, unit.text, *own)))


def _type_text(unit: Unit) -> _TypeText:
    code: list[str] = []
    conditions: list[str] = []
    macros: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for text in _texts(unit):
        for name, piece, tests in _pieces(text):
            if name:
                macros[name].append((piece, tests))
            else:
                code.append(piece)
                conditions.append(tests)
    # Follow the uses of macros. A used macro's value matters, and so do the conditions around it.
    pending = [(piece, False) for piece in code] + [(t, True) for t in dict.fromkeys(conditions)]
    seen: set[tuple[str, bool]] = set()
    for text, is_tested in pending:
        for name in re.findall(r"\w+", text):
            if name in macros and (name, is_tested) not in seen:
                seen.add((name, is_tested))
                values = [value for value, _ in macros[name]]
                is_inert = not is_tested and all(map(_QUALIFIERS.fullmatch, values))
                for value, tests in () if is_inert else macros[name]:
                    pending += [(value, is_tested), (tests, True)]
    code = [text for text, is_tested in pending if not is_tested]
    return _TypeText("\n".join(code), "\n".join(text for text, is_tested in pending if is_tested))


@functools.lru_cache(maxsize=1024)
def _pieces(text: str) -> list[tuple[str, str, str]]:
    """Lists what may affect a type, as (macro name or "", text, enclosing conditions)."""
    found: list[tuple[str, str, str]] = []
    groups: list[str] = []
    parts = _DIRECTIVE.split(f"{text}\n#\n")
    for code, keyword, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        tests = "\n".join(groups)
        kept = (p for p in _PIECE.findall(code) if _SHAPES_TYPES.search(p) or not _is_function(p))
        if declarations := "".join(kept).strip():
            found.append(("", declarations, tests))
        if keyword.startswith("if"):
            groups.append(rest)
        elif keyword.startswith("elif") and groups:
            groups[-1] += f"\n{rest}"
        elif keyword == "endif":
            groups = groups[:-1]
        elif keyword in ("define", "undef") and (macro := re.match(r"\s*(\w+)(.*)", rest)):
            found.append((macro[1], macro[2], tests))
        elif keyword.startswith("include") or re.match(r"\s*(pack|ms_struct|p\w+_macro)", rest):
            found.append(("", f"{keyword}{rest}", tests))
    return found


def _is_function(piece: str) -> bool:
    return piece.endswith("}") and _FUNCTION.fullmatch(piece) is not None


@functools.lru_cache(maxsize=1024)
def _without_code(text: str) -> str:
    """Removes comments and the bodies of functions."""
    text = outline.without_comments(re.sub(r"\\\r?\n", "", text))
    pieces, position = [], 0
    for statement in outline.statements(text):
        for start, end, may_decide_types in statement.bodies:
            keywords = [each[1] for each in _DIRECTIVE.finditer(text, start, end)]
            is_balanced = sum(k.startswith("if") for k in keywords) == keywords.count("endif")
            outlives = re.search(r"#[ \t]*(define|undef|include|pragma[ \t]+pack)", text[start:end])
            if is_balanced and not (may_decide_types or outlives) and start >= position:
                pieces.append(text[position:start])
                position = end
    return "".join([*pieces, text[position:]])
