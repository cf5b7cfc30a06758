"""Passes a unit to NVRTC or nvcc, each of which takes macros, folders and headers in its own way.

In each function, `text` is the unit's text with the caller's extra lines around it. A compile error
is raised as a `Rejection`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from kernelabi import watching
from kernelabi.cxx import includes, options
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.unit import STRING_NAME, Unit, line_directive
from kernelabi.nvidia import nvcc, nvrtc, standard_headers, toolkit
from kernelabi.nvidia.toolkit import Compilation

Code = TypeVar("Code", str, bytes)
# It gives the code, the log and the headers that were read.
Backend = Callable[[Unit, str, Sequence[str]], tuple[Code, str, Sequence[str]]]

_MAY_INCLUDE = re.compile(r"include|import|embed|\\\n")


def with_nvcc(unit: Unit, text: str, flags: Sequence[str]) -> Compilation:
    """Includes a saved file by its path, so that its headers are found as in its real build.

    If a header is then missing but lies beside the source, that folder is added to the search.
    """
    given, last = unit.options, unit.library_folders
    for_gcc = [*given.host_flags, *given.paths, *given.command_macros]
    if in_place := with_file_included(unit, text):
        done = nvcc.compile_ptx(in_place, unit.folder, flags, for_gcc, last)
        if done.ptx or not lies_beside(unit, done.log):
            return _accepted(done)
    return _accepted(nvcc.compile_ptx(text, unit.folder, flags, ["-iquote.", *for_gcc], last))


def with_nvrtc(unit: Unit, text: str, flags: Sequence[str]) -> Compilation:
    early, definitions = options.split_macros(unit.options.command_macros)
    folders = (*unit.options.include_dirs, *toolkit.include_folders(), *unit.library_folders)
    arguments = [*early, *flags, *(f"-I{folder}" for folder in folders)]
    # NVRTC refuses to include a header that has the same path as the source.
    path = str(unit.folder / (STRING_NAME if unit.includes_itself else Path(unit.name).name))
    program = definitions + text, path, _stand_ins(unit), arguments
    files = (
        nvrtc.files_read(*program) if not unit.knows_headers and _MAY_INCLUDE.search(text) else []
    )
    if files is None:  # Without a list, assume that any file with a header's name was read.
        watching.forbid_caching()
        files = list(unit.includes.candidates)
    return _accepted(nvrtc.compile_ptx(*program)._replace(files=files))


def with_nvrtc_as_device_code(unit: Unit, text: str, flags: Sequence[str]) -> Compilation:
    """Compiles unannotated functions, such as a header's inline helpers, as device code."""
    return with_nvrtc(unit, text, [*flags, "-default-device"])


def with_file_included(unit: Unit, text: str) -> str | None:
    """Replaces the source's own text with an `#include` of its file, if that is possible."""
    file = str(unit.folder / Path(unit.name).name)
    if not unit.is_saved or re.search(r'["\n]', file):
        return None
    return text.replace(line_directive(unit.name) + unit.body, f'#include "{file}"\n', 1)


def lies_beside(unit: Unit, log: str) -> bool:
    """Whether the header that a compiler missed is in the source's folder."""
    return (unit.folder / Rejection(log).missing_header).is_file()


def _accepted(done: Compilation) -> Compilation:
    if not done.ptx:
        raise Rejection(done.log, done.files)
    return done


def _stand_ins(unit: Unit) -> dict[str, str]:
    """Returns our standard headers, except those that would shadow one of the user's."""
    snapshot = unit.includes
    texts = {snapshot.query.folder / STRING_NAME: unit.text, **snapshot.headers}
    beside = {
        name
        for file, text in texts.items()
        for name, is_quoted in includes.mentioned(text)
        if is_quoted
        and name in standard_headers.HEADERS
        and snapshot.header_at(str(file.parent / name)) is not None
    }
    return {
        name: header
        for name, header in standard_headers.HEADERS.items()
        if name not in beside
        and not any((folder / name).is_file() for folder in unit.options.include_dirs)
    }
