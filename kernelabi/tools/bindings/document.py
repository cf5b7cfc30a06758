"""Assembles a bindings module: how it loads its source, its classes, its kernels and a check.

The output is a stored format. It may use only public names, and bindings that an earlier version
wrote must keep working.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi import cxx
from kernelabi.abi.signature import Signature
from kernelabi.abi.tables import table
from kernelabi.binaries import files
from kernelabi.binaries import tables as binary_tables
from kernelabi.cxx import options
from kernelabi.findings import Failure, shown
from kernelabi.nvidia import targets
from kernelabi.project.files import is_binary, is_cxx, is_python
from kernelabi.runtime.modules import symbols
from kernelabi.runtime.modules.bindings import FORMAT, hash_of
from kernelabi.tools.analysis import compiling
from kernelabi.tools.analysis.model import AnalysisRequest
from kernelabi.tools.bindings import kernels, names
from kernelabi.tools.bindings.classes import BITS, Classes
from kernelabi.tools.bindings.names import escaped, listed, quoted
from typelayout import Layout, hash_type_graph
from typelayout.model import Enum, RecordLayout, reachable
from typelayout.printing import format_type

# These are the groups of import lines, keyed by the name that each line binds.
_IMPORTS = (
    {
        "ctypes": "import ctypes",
        "dataclasses": "import dataclasses",
        "enum": "import enum",
        "Callable": "from collections.abc import Callable",
        "Path": "from pathlib import Path",
        "Literal": "from typing import Literal",
    },
    {"ml_dtypes": "import ml_dtypes", "np": "import numpy as np"},
    {"ka": "import kernelabi as ka", "typelayout": "import typelayout"},
)
_BUILTINS = ("OverflowError", "bool", "bytes", "int", "object", "str")
_RESERVED = (
    *(name for group in _IMPORTS for name in group),
    *_BUILTINS,
    "module",
    "_Bits",
    "_HERE",
)


class Bindings(NamedTuple):
    text: str
    omissions: list[str]  # a sentence for each kernel that cannot be declared


def generate(request: AnalysisRequest, folder: Path) -> Bindings:
    """Generates a module to be saved in `folder`, which refers to its source relatively."""
    source = request.source
    if is_python(source):
        raise Failure("It is Python already. Bindings are for C++, PTX and binaries.", source.path)
    if source.language != "cuda":
        raise Failure("It is host code. Bindings are for CUDA, HIP, PTX and binaries.", source.path)
    if is_binary(source):
        path = source.file
        tables = binary_tables.read(files.load(path, shown(path)))
    else:
        tables = binary_tables.of_built(compiling.code_of(request))
    compiling.require_tables(tables)
    declared = cxx.declared_types(source) if is_cxx(source) else {}
    signatures = _by_lookup(request, tables)
    obstacles = {name: kernels.obstacle(signature) for name, signature in signatures.items()}
    omissions = [f"`{name}` is left out. {why}." for name, why in obstacles.items() if why]
    signatures = {name: each for name, each in signatures.items() if not obstacles[name]}
    variables = {name: variable.layout for name, variable in tables.variables.items()}
    if not (signatures or variables or declared):
        advice = omissions[0] if omissions else "Instantiate a template with --kernel."
        raise Failure(f"It has nothing to bind. {advice}", source.path)

    scope = names.Namespace(_RESERVED, wanted=[*signatures, *variables, *declared])
    python_names = {name: scope.claim(name) for name in (*signatures, *variables)}
    classes = Classes(scope, {layout: name for name, layout in reversed(declared.items())})
    for name, layout in declared.items():
        classes.annotation(layout, name)
    binds = [
        kernels.declaration(python_names[name], name, signature, classes)
        for name, signature in signatures.items()
    ]
    used = [each.kind.layout for s in signatures.values() for each in s.parameters]
    for layout in _named_within([*declared.values(), *used, *variables.values()]):
        classes.annotation(layout, "")

    blocks = [
        *[BITS] * any("_Bits(" in block for block in classes.blocks),
        *classes.blocks,
        "\n".join(f"{scope.claim(f'{name}_dtype')} = ka.dtype({name})" for name in classes.records),
        *binds,
        "\n".join(
            f"{python_names[name]} = module.globals[{quoted(name)}]  # "
            f"{escaped(format_type(layout))}"
            for name, layout in variables.items()
        ),
        "\n".join(f"# {escaped(omission)}" for omission in omissions),
        _verification(signatures, variables, declared),
    ]
    body = "\n\n\n".join(filter(None, [_loading(source, folder), *blocks]))
    return Bindings(f"{_heading(source)}\n\n{_imports(body)}\n\n{body}\n", omissions)


def _by_lookup(request: AnalysisRequest, tables: table.Tables) -> dict[str, Signature]:
    """Keys each signature by its lookup name, which instantiates a template when it is used."""
    asked = cxx.build(request.source, request.kernels).entries if is_cxx(request.source) else {}
    entries = {entry: name for name, entry in (symbols.kernel_names(tables) | {**asked}).items()}
    return {
        name: tables.signatures[entry]
        for entry, name in entries.items()
        if entry in tables.signatures
    }


def _named_within(roots: Sequence[Layout]) -> list[Layout]:
    """Lists the named types that the roots reach, including through pointers."""
    return [
        layout
        for root in roots
        for layout in reachable(root)
        if isinstance(layout, RecordLayout | Enum) and layout.name and layout.size
    ]


def _heading(source: cxx.Source) -> str:
    return (
        f'"""The kernels and types of {escaped(source.file.name)}.\n\n'
        "Written by `kernelabi bindings`: run that again rather than edit this file. Importing it\n"
        'verifies it against the source.\n"""'
    )


def _imports(body: str) -> str:
    code = re.sub(r'"(\\.|[^"\\\n])*"|#.*', "", body)
    used = set(re.findall(r"(?<![.\w])(\w+)[.\[(]", code))
    groups = ([line for name, line in group.items() if name in used] for group in _IMPORTS)
    return "\n\n".join("\n".join(lines) for lines in groups if lines)


def _loading(source: cxx.Source, folder: Path) -> str:
    def relative(path: str) -> str:
        return f"_HERE / {quoted(Path(os.path.relpath(path, folder.resolve())).as_posix())}"

    arguments = [relative(source.path or "")]
    if is_cxx(source):
        lists = {
            "options": list(map(quoted, options.as_words(source))),
            "include_dirs": list(map(relative, source.include_dirs)),
        }
        arguments += [listed(f"{key}=[", each, "]", " " * 4) for key, each in lists.items() if each]
        arguments += [f"arch={quoted(source.arch)}"] * (source.arch != targets.DEFAULT)
    load = listed("module = ka.Module.load(", arguments, ")")
    return f"_HERE = Path(__file__).resolve().parent\n\n{load}"


def _verification(
    signatures: Mapping[str, Signature],
    variables: Mapping[str, Layout],
    declared: Mapping[str, Layout],
) -> str:
    def hashed(layouts: Mapping[str, Layout]) -> list[str]:
        return [f"{quoted(name)}: 0x{hash_type_graph(each):016X}" for name, each in layouts.items()]

    groups = {
        "kernels": [f"{quoted(name)}: 0x{hash_of(each):016X}" for name, each in signatures.items()],
        "variables": hashed(variables),
        "types": hashed(declared),
    }
    arguments = [listed(f"{key}={{", items, "}", " " * 4) for key, items in groups.items()]
    rows = "".join(f"    {each},\n" for each in ("module", f"format={FORMAT}", *arguments))
    return f"ka.verify_bindings(\n{rows})"
