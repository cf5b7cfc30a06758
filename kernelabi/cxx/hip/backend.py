"""Passes a unit to hiprtc, either as it is or as hipcc would present it.

In each function, `text` is the unit's text with the caller's extra lines around it. A compile error
is raised as a `Rejection`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelabi import watching
from kernelabi.amd import hiprtc
from kernelabi.amd.hiprtc import HipCompilation
from kernelabi.cxx import backends, options
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.hip import headers
from kernelabi.cxx.unit import Unit
from kernelabi.nvidia.toolkit import encoded

_FLAGS = ("-w", "-ferror-limit=0", "-fshow-overloads=best", "-fno-spell-checking")
_WITHOUT_HEADER = ("--hiprtc-no-builtin-header", "-nogpuinc", "-D__HIPCC_RTC__")


def with_hiprtc(unit: Unit, text: str, flags: Sequence[str]) -> HipCompilation:
    """Has no standard library, and takes no host code that calls HIP."""
    with watching.scratch() as scratch:
        return _compiled(unit, headers.QUALIFIERS + text, flags, scratch)


def as_hipcc(unit: Unit, text: str, flags: Sequence[str]) -> HipCompilation:
    """The headers of libraries that are not installed are empty."""
    return _with_prelude(unit, text, flags, "-idirafter")


def without_libraries(unit: Unit, text: str, flags: Sequence[str]) -> HipCompilation:
    """Works like `as_hipcc`, for installed headers that need more of HIP than we have."""
    return _with_prelude(unit, text, flags, "-I")


def _with_prelude(unit: Unit, text: str, flags: Sequence[str], search: str) -> HipCompilation:
    with watching.scratch() as scratch:
        (scratch / "prelude.h").write_bytes(encoded(headers.prelude(unit)))
        texts = {name: headers.empty_header(name, unit) for name in headers.dispensable(unit)}
        empty = _written(texts, scratch / "last")
        last = [f"{search}{empty}", *(f"-idirafter{each}" for each in headers.compilers_own())]
        more = [*_WITHOUT_HEADER, "-include", str(scratch / "prelude.h"), *last]
        return _compiled(unit, text, [*flags, *more], scratch)


def _compiled(unit: Unit, text: str, flags: Sequence[str], scratch: Path) -> HipCompilation:
    early, definitions = options.split_macros(unit.options.command_macros)
    ours = _written(headers.replacements(unit), scratch / "first")
    rocms = (f"-isystem{folder}" for folder in unit.options.rocm_dirs)
    # With -isystem, ours would come after the folder that ROCm adds by itself.
    arguments = [*_FLAGS, *early, *unit.options.paths, f"-I{ours}", *flags, *rocms]

    def attempt(text: str, beside: Sequence[str]) -> HipCompilation:
        source, arch = encoded(definitions + text), unit.options.arch
        done = hiprtc.compile_code(source, arch, [*beside, *arguments], scratch)
        files = [file for file in done.files if not Path(file).is_relative_to(headers.FOLDER)]
        return done._replace(files=files)

    done = None
    if in_place := backends.with_file_included(unit, text):
        done = attempt(in_place, [])
    if done is None or (not done.code and backends.lies_beside(unit, done.log)):
        done = attempt(text, [f"-iquote{unit.folder}"])
    if not done.code:
        log = re.sub(
            rf"In file included from ({re.escape(str(scratch))}|<built-in>).*\n", "", done.log
        )
        raise Rejection(log.replace(f"{scratch}/", ""), done.files)
    return done


def _written(texts: Mapping[str, str], folder: Path) -> Path:
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(text))
    return folder
