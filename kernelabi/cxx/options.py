"""Sorts a source's options into those that we act on and those that go to the compiler as they are.

People copy options both from nvcc command lines and from NVRTC calls, so either form works with
either compiler wherever it has the same meaning.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelabi.amd import rocm
from kernelabi.amd import targets as amd
from kernelabi.cxx.source import Command, Source
from kernelabi.errors import CompileError
from kernelabi.nvidia import options, ptxas_options, targets, toolkit
from kernelabi.nvidia.options import DEVICE, FOLDERS, HOST, MACROS, Option
from kernelabi.target import Target

# These macros may configure the headers that a compiler reads before the source. Any other is
# defined after them, because one such as T or N would break their templates.
_FOR_THE_TOOLKIT = re.compile(r"(_|CUDA_|HIP_|NDEBUG\b)[\w=.+-]*")
# These options ask for something other than PTX, or affect only host code.
_IRRELEVANT = re.compile(r"--?(dlto|dlink-time-opt|gen-opt-lto|c|ptx|cubin|g|O=?[0-3])")
_DEFINITION = re.compile(r"[A-Za-z_]\w*(=[^=]*)?")
_LITERALS = ("true", "false", "nullptr")
_RELOCATABLE = "-rdc=true"


@dataclass(frozen=True)
class UnitOptions:
    arch: str  # such as "compute_80", which is virtual, or "gfx942"
    names_arch: bool  # whether an option chose it, rather than `Source.arch`
    include_dirs: tuple[Path, ...]  # in the order of the search
    # These are searched last, so a compiler prefers its own headers.
    toolkit_dirs: tuple[Path, ...]
    rocm_dirs: tuple[Path, ...]  # These are searched after our stand-ins for HIP's headers.
    pre_includes: tuple[str, ...]
    definitions: str  # -D and -U, as lines of C++
    host_flags: tuple[str, ...]  # for gcc, including when nvcc runs it
    paths: tuple[str, ...]  # gcc's flags for include folders and -imacros
    flags: tuple[str, ...]
    ptxas_flags: tuple[str, ...]  # They are stored with the PTX.
    command: Command | None

    @property
    def command_macros(self) -> list[str]:
        """The command's -D and -U, which precede every header."""
        given = self.command.options if self.command else ()
        return [flag + value for flag, value in given if flag in MACROS]

    def retargeted(self, source: Source) -> UnitOptions:
        """Applies a source's `arch` and `relocatable`, without reading option files again."""
        is_kept = self.names_arch and _vendor(self.arch) == source.vendor
        arch = self.arch if is_kept else _first_usable([source.arch])
        linking = [_RELOCATABLE] * (source.relocatable and _RELOCATABLE not in self.flags)
        return dataclasses.replace(self, arch=arch, flags=(*self.flags, *linking))


def parse(source: Source) -> UnitOptions:
    command = source.command
    if command and command.obstacle:
        raise CompileError(
            f"Its command in the compilation database cannot be followed: {command.obstacle}.",
            file=source.path,
        )
    own = [Option("-I", str(Path(folder).absolute())) for folder in source.include_dirs]
    own += _read(source, functools.partial(_items, source))
    every = [*(command.options if command else ()), *own]

    def values(flag: str) -> list[str]:
        return [each.value for each in every if each.flag == flag]

    early, definitions = split_macros([flag + value for flag, value in own if flag in MACROS])
    flags = [*early, *(each for each in values(DEVICE) if not _IRRELEVANT.fullmatch(each))]
    ptxas_flags = ptxas_options.among(flags)
    flags = [flag for flag in flags if not ptxas_options.is_only_for_ptxas(flag)]
    for standard in values("-std")[-1:]:  # nvcc and NVRTC know no GNU dialects.
        is_device = source.language == "cuda"
        flags.append(f"-std={standard.replace('gnu++', 'c++') if is_device else standard}")
    flags += [f"-ccbin={each}" for each in values("-ccbin")[-1:]]
    folders = options.search_order(every)
    toolkits = tuple(filter(toolkit.is_include_folder, folders))
    paths = (each for each in every if each.flag in (*FOLDERS, "-imacros"))
    rocms = tuple(filter(rocm.is_include_folder, folders)) * (source.vendor == "amd")
    named = [arch for arch in _architectures(own) if _vendor(arch) == source.vendor]
    return UnitOptions(
        arch=_first_usable(named or [source.arch]),
        names_arch=bool(named),
        include_dirs=tuple(folder for folder in folders if folder not in toolkits + rocms),
        toolkit_dirs=toolkits,
        rocm_dirs=rocms,
        pre_includes=tuple(values("-include")),
        definitions=definitions,
        host_flags=tuple(values(HOST)),
        paths=tuple(flag + path for flag, path in paths if Path(path) not in toolkits + rocms),
        flags=(*flags, *[_RELOCATABLE] * source.relocatable),
        ptxas_flags=tuple(ptxas_flags),
        command=command,
    )


def vendors_named(source: Source) -> set[str]:
    """Returns the vendors of the architectures that the source's own options name."""
    return set(map(_vendor, _architectures(_read(source, lambda flag, value: [value]))))


def split_macros(macros: Sequence[str]) -> tuple[list[str], str]:
    """Splits macros into flags that precede CUDA's own headers, and later `#define` lines."""
    names = {_name(macro) for macro in macros if not _FOR_THE_TOOLKIT.fullmatch(macro[2:])}
    late = directives(macro for macro in macros if _name(macro) in names)
    # Keep only the last flag for each name, since NVRTC ignores their order.
    return list({_name(m): m for m in macros if _name(m) not in names}.values()), late


def directives(macros: Iterable[str]) -> str:
    return "".join(map(_directive, macros))


def as_words(source: Source) -> list[str]:
    """Returns plain options that are equivalent to the source's command and options."""
    words = []
    for flag, value in source.command.options if source.command else ():
        if flag == HOST:
            words += ["-Xcompiler", value.replace(",", "\\,")]
        elif flag in MACROS and "," in value:
            words.append(flag + re.sub(r"[\\,]", r"\\\g<0>", value))
        else:
            words += {DEVICE: [value], "-std": [f"-std={value}"], "-include": [flag, value]}.get(
                flag, [flag + value]
            )
    return [*words, *source.options]


def ambiguous(source: Source) -> list[str]:
    """Lists the values such as `A=1,WIDE`, which are two macros to nvcc and one to NVRTC."""
    given = [] if source.written_for else _read(source, lambda flag, value: [value])
    macros = [value for flag, value in given if flag == "-D"]
    defined = {value.partition("=")[0] for value in macros}.union(_LITERALS)
    return [
        value
        for value in macros
        if _is_ambiguous(items := _as_macros(value)) and defined.isdisjoint(items[1:])
    ]


def _read(source: Source, split: options.Splitter) -> list[Option]:
    for option in source.options:
        if not isinstance(option, str) or "\0" in option or "\n" in option:
            raise CompileError(f"A compiler option is one line of text, which {option!r} is not")
    words = [option.strip() for option in source.options if option.strip()]
    return options.of_nvcc(words, Path.cwd(), split)


def _items(source: Source, flag: str, value: str) -> Sequence[str]:
    """Splits an option's value. nvcc reads a comma as a separator, and NVRTC as text."""
    if "," not in value or source.written_for == "nvrtc":
        return [value]
    if flag not in MACROS:
        return [value] if Path(value).exists() else options.as_nvcc_splits(flag, value)
    if source.written_for == "nvcc" or "\\," in value:
        return options.as_nvcc_splits(flag, value)
    items = _as_macros(value)
    return (
        dict(source.macro_splits).get(value, [value]) if _is_ambiguous(items) else items or [value]
    )


def _as_macros(value: str) -> list[str]:
    """Splits `A=1,B`. The result is empty for what is no list, such as `V={1,2}` or `N=4,8`."""
    items = options.as_nvcc_splits("-D", value)
    is_list = len(items) > 1 and all(_DEFINITION.fullmatch(i) and _is_closed(i) for i in items)
    return items if is_list else []


def _is_ambiguous(items: Sequence[str]) -> bool:
    """Whether the later items could as well be part of the value of the first."""
    return not all("=" in item for item in items) and "=" in items[0]


def _is_closed(item: str) -> bool:
    brackets = re.sub("<<|>>", "", item) if "<<" in item else item
    return all(brackets.count(a) == brackets.count(b) for a, b in ("()", "[]", "{}", "<>"))


def _architectures(given: Iterable[Option]) -> list[str]:
    return [arch for arch in options.architectures(given) if arch != "native"]


def _vendor(arch: str) -> str:
    return Target.named(arch).vendor


def _first_usable(names: list[str]) -> str:
    if _vendor(names[0]) == "amd":
        if not amd.parse(names[0]).processor:
            raise CompileError(f"{names[0]!r} is not an AMD GPU's name; name one like 'gfx942'")
        return names[0]
    for arch in map(targets.parse, names):
        if arch.is_supported:
            return arch.virtual
    raise CompileError(
        f"{names[0]!r} is not an architecture that kernelabi supports, whose oldest is "
        f"'sm_{targets.OLDEST}'; name one like 'sm_80'"
    )


def _name(macro: str) -> str:
    return re.split("[(=]", macro[2:])[0]


def _directive(macro: str) -> str:
    name, equals, value = macro[2:].partition("=")
    define = f"#define {name} {value if equals else 1}\n" * macro.startswith("-D")
    return f"#undef {_name(macro)}\n{define}"
