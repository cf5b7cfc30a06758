"""Links PTX to PTX, so that the result is still one piece of text that any device can load.

The wanted functions, and all that they refer to, are copied out of the library. The other copied
symbols get a suffix so that no name clashes, and file numbers are moved past the main module's.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from kernelabi.ptx import syntax
from kernelabi.ptx.parser import parse

ADDRESS_SUFFIX = "$address"  # It names the constant that points at a shared variable.

# A variable may have the name of an instruction. An instruction has a modifier or starts its line.
_NAME = re.compile(r"(?<![\w$%.])(?!(?<=\t)(?:ret|exit|trap|call|bra)\b)[A-Za-z_$][\w$]*+(?!\.)")
_COMMENT = re.compile(r"//[^\n]*")
_LOCATION = re.compile(r"\.loc\s+(\d+)(\s+\d+\s+\d+)[^\n]*")  # The groups leave out `inlined_at`.
_FILE = re.compile(r"^\s*\.file\s+(\d+)([^\n]*)", re.MULTILINE)
_FROM_THE_DRIVER = ("vprintf", "malloc", "free", "__assertfail")

Item = syntax.Variable | syntax.Function


def link(main: str, library: str, wanted: Collection[str], suffix: str) -> str:
    """Define in `main` the `wanted` functions, which it may have declared `.extern`."""
    ours, theirs = parse(main), parse(library)
    names = {item.name for item in ours.items}
    items = [
        item
        for item in _reached(library, theirs, wanted)
        if item.name in wanted or item.name not in names or _is_defined(item.name, theirs)
    ]
    renamed = {
        item.name: item.name + suffix
        for item in items
        if item.name not in wanted and _is_defined(item.name, theirs)
    }
    shift = max(ours.files, default=0)
    copied = _NAME.sub(lambda name: renamed.get(name[0], name[0]), _text(library, items))
    copied = _LOCATION.sub(lambda at: f".loc {int(at[1]) + shift}{at[2]}", copied)
    files = "".join(
        f"\n.file {int(number) + shift}{rest}" for number, rest in _FILE.findall(library)
    )

    # The library may call back into `main`'s externs, such as vprintf, so those stay ahead of it.
    externs = [item for item in ours.items if item.linkage == "extern"]
    kept = _text(main, (item for item in externs if item.name not in wanted))
    removed = [(0, ours.header_end), *{item.span for item in externs}]
    rest = syntax.spliced(main, ((start, end, "") for start, end in removed))
    major, minor = max(ours.version, theirs.version)
    target = max(ours.target, theirs.target, key=lambda name: (int(re.sub(r"\D", "", name)), name))
    header = f".version {major}.{minor}\n.target {target}\n.address_size 64\n"
    return "\n".join([header, kept, copied, rest, files, ""])


def indirect(text: str, symbols: Collection[str]) -> str:
    """Make device functions reach these global variables through constants that point at them.

    Each constant starts at the module's own variable, and the host may point it elsewhere.
    """
    edits = []
    for item in parse(text).items:
        if isinstance(item, syntax.Variable) and item.name in symbols:
            pointer = f"\n.const .align 8 .u64 {item.name}{ADDRESS_SUFFIX} = {item.name};"
            edits.append((item.span.end, item.span.end, pointer))
        elif isinstance(item, syntax.Function) and item.body and not item.is_entry:
            edits.append((*item.body, _through_registers(text[slice(*item.body)], symbols)))
    return syntax.spliced(text, edits)


def _through_registers(body: str, symbols: Collection[str]) -> str:
    used = sorted({name for name in _NAME.findall(body) if name in symbols})
    registers = {name: f"%address{number}" for number, name in enumerate(used)}
    loads = "".join(
        f"\n\t.reg .b64 {register};\n\tld.const.u64 {register}, [{name}{ADDRESS_SUFFIX}];"
        for name, register in registers.items()
    )
    return loads + _NAME.sub(lambda name: registers.get(name[0], name[0]), body)


def stubbed(text: str) -> str:
    """Give each external symbol an empty definition, so that the text assembles alone."""
    edits = set()
    for item in parse(text).items:
        is_shared = isinstance(item, syntax.Variable) and item.space == "shared"
        if item.linkage == "extern" and not is_shared and item.name not in _FROM_THE_DRIVER:
            stub = text[slice(*item.span)].replace(".extern", "", 1).replace("[]", "[1]")
            if isinstance(item, syntax.Function):
                stub = stub.removesuffix(";") + "{ ret; }"
            edits.add((*item.span, stub))
    return syntax.spliced(text, edits)


def extract(library: str, wanted: Collection[str]) -> str:
    """Return the text of the `wanted` functions and of all that they refer to."""
    return _text(library, _reached(library, parse(library), wanted))


def reached_names(library: str, wanted: Collection[str]) -> set[str]:
    return {item.name for item in _reached(library, parse(library), wanted)}


def _reached(text: str, module: syntax.Module, wanted: Collection[str]) -> list[Item]:
    known: dict[str, Item] = {**module.variables, **module.functions}
    pending, found = list(wanted), set(wanted)
    for name in pending:
        new = (set(_NAME.findall(_text(text, [known[name]]))) & known.keys()) - found
        pending += new
        found |= new
    return [item for item in module.items if item.name in found]


def _is_defined(name: str, module: syntax.Module) -> bool:
    return (module.functions.get(name) or module.variables[name]).linkage != "extern"


def _text(text: str, items: Iterable[Item]) -> str:
    spans = dict.fromkeys(item.span for item in items)  # One declaration may have several names.
    return "\n".join(_COMMENT.sub("", text[start:end]) for start, end in spans)
