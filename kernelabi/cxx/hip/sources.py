"""Tells whether a source was written for HIP, where no architecture or command says so."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from kernelabi.amd import rocm
from kernelabi.cxx import includes, options, outline
from kernelabi.cxx.source import Source
from kernelabi.errors import CompileError

SUFFIX = ".hip"

_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(if|endif|include)\w*(.*)")
_GUARD = re.compile(r"\s*#[ \t]*if\w*[ \t!(]+(?:defined[ \t(]*)?(\w+)[ \t)]*\s+#\s*define\s+\1\b")


def is_hip(source: Source) -> bool:
    """True for a .hip file, for --offload-arch, and if one of HIP's headers is always included."""
    if source.file.suffix == SUFFIX:
        return True
    try:
        given, vendors = options.parse(source), options.vendors_named(source)
    except CompileError:  # The compile that follows reports it.
        return False
    if len(vendors) == 1:
        return vendors == {"amd"}
    if "__HIP_PLATFORM_NV" in " ".join([*source.options, *given.command_macros]):
        return False  # HIP's headers then stand for CUDA's.
    folders = [each for each in given.include_dirs if not rocm.is_include_folder(each)]
    pending, seen = [(source.text, source.file.absolute().parent)], set()
    for text, folder in pending:
        for name, is_quoted in _always_included(text):
            found = (each / name for each in (*[folder] * is_quoted, *folders))
            header = next(map(Path.resolve, filter(os.path.isfile, found)), None)
            if header is None and name.startswith("hip/"):
                return True
            if header and header not in seen:
                seen.add(header)
                pending.append((includes.text_of(header) or "", header.parent))
    return False


@functools.lru_cache(maxsize=1024)
def _always_included(text: str) -> list[tuple[str, bool]]:
    """Lists the headers that no `#if` surrounds, other than an include guard."""
    code = outline.without_comments(text.removeprefix("\ufeff"))
    depth, found = -1 if _GUARD.match(code) else 0, []
    for directive in _DIRECTIVE.finditer(code):
        depth += {"if": 1, "endif": -1}.get(directive[1], 0)
        if directive[1] == "include" and depth <= 0:
            found += includes.mentioned(directive[0])
    return found
