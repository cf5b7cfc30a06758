"""Runs a compiler on a unit's snapshot, even if the files have changed since it was taken.

While the files are unchanged, the compiler reads them in place. Otherwise the snapshot is written
under a temporary root, with the same folders and links, and the compiler reads that. The copy is
also used if a header has a byte order mark, which NVRTC rejects, or if host code was left out. The
files that the compiler reports reading are remembered for later snapshots.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

from kernelabi import watching
from kernelabi.cxx import includes, reads
from kernelabi.cxx.backends import Backend, Code, with_nvcc
from kernelabi.cxx.diagnostics import Rejection
from kernelabi.cxx.reads import Reads
from kernelabi.cxx.unit import Unit, cleaned, line_directive
from kernelabi.errors import CompileError
from kernelabi.nvidia.toolkit import encoded


def compiled(backend: Backend[Code], unit: Unit, text: str, flags: Sequence[str]) -> Code:
    before = _change_times(unit)
    needs_cleaning = unit.has_byte_order_mark and backend is not with_nvcc
    if not (needs_cleaning or unit.is_edited) and unit.is_current():
        try:
            code, _, files = backend(unit, text, flags)
        except Rejection as rejection:
            if _is_undisturbed(unit, before):
                _remember(unit, rejection.files)
                raise
        else:
            if _is_undisturbed(unit, before):
                _remember(unit, files)
                _require_known(unit, files)
                return code
    with watching.scratch() as root:
        return _from_copies(backend, unit, text, flags, root)


def _from_copies(
    backend: Backend[Code], unit: Unit, text: str, flags: Sequence[str], root: Path
) -> Code:
    copy = _written_out(unit, root)

    def originals(files: Iterable[str]) -> list[str]:
        return [file.removeprefix(str(root)) for file in files]

    try:
        code, _, files = backend(copy, unit.includes.rebased(text, root), flags)
    except Rejection as rejection:
        # A macro may name a header that the snapshot does not hold yet.
        wanted: Iterable[str] = includes.matches(unit.includes.folders, [rejection.missing_header])
        read: list[str] = originals(rejection.files)
        _remember(unit, [*read, *wanted])
        _require_unchanged(unit, rejection.files, root)
        raise Rejection(rejection.log.replace(str(root), ""), read) from None
    _remember(unit, originals(files))
    _require_known(unit, originals(files))
    _require_unchanged(unit, files, root)
    return code.replace(str(root), "") if isinstance(code, str) else code


def _written_out(unit: Unit, root: Path) -> Unit:
    """Writes the snapshot under `root`, and returns a unit that refers to the copies."""

    def moved(path: str | Path) -> Path:
        return Path(f"{root}{path}")

    snapshot = unit.includes
    texts = dict.fromkeys(snapshot.candidates, "")
    texts |= {str(path): text for path, text in snapshot.headers.items()}
    if unit.is_saved:
        texts[snapshot.resolved(unit.name)] = unit.body
    for step, target in snapshot.real_paths.items():
        folder = Path(target).parent if step in texts else target
        moved(folder).mkdir(parents=True, exist_ok=True)
        if step != target:
            moved(step).symlink_to(moved(target))
    for file, text in texts.items():
        if text or not moved(file).exists():  # An unread file may be a link to a header.
            moved(file).parent.mkdir(parents=True, exist_ok=True)
            body = snapshot.rebased(cleaned(text), root)
            moved(file).write_bytes(encoded(line_directive(file) + body))

    options = dataclasses.replace(
        unit.options,
        include_dirs=tuple(map(moved, unit.options.include_dirs)),
        paths=tuple(flag.replace("/", f"{root}/", 1) for flag in unit.options.paths),
    )
    return dataclasses.replace(
        unit, folder=moved(unit.folder), options=options, knows_headers=False
    )


def _remember(unit: Unit, files: Iterable[str]) -> None:
    reads.remember(unit.includes.guess, _reads(unit, files))


def _reads(unit: Unit, files: Iterable[str]) -> Reads:
    others = (file for file in files if file != unit.name)
    return Reads.of(others, unit.includes.query.search)


def _require_known(unit: Unit, files: Iterable[str]) -> None:
    """Fails if a loaded module read a new header. Any other unit is just prepared again."""
    for file in _reads(unit, files).own if unit.is_loaded else ():
        if unit.includes.header_at(file) is None:
            raise _lost(unit, file, "was not read when the module was loaded")


def _require_unchanged(unit: Unit, files: Sequence[str], root: Path) -> None:
    """Fails if the compiler read a changed header instead of its copy, as through CPATH."""
    outside = _reads(unit, (file for file in files if not file.startswith(f"{root}/")))
    changed = [file for file in (*outside.own, *outside.installed) if unit.includes.differs(file)]
    if changed:
        raise _lost(unit, changed[0], "has changed since the module was loaded")


def _lost(unit: Unit, file: str, problem: str) -> CompileError:
    watching.forbid_caching()
    return CompileError(
        f"{file} {problem}, so {unit.name} cannot be compiled as it was then.\n\n"
        "Fix: load the module again.",
        file=file,
    )


def _is_undisturbed(unit: Unit, before: Sequence[int]) -> bool:
    """Whether no file changed during the compile. The times also reveal an undone edit."""
    return _change_times(unit) == before and unit.is_current()


def _change_times(unit: Unit) -> list[int]:
    times = []
    for file in (*unit.includes.headers, *[Path(unit.name)] * unit.is_saved):
        with contextlib.suppress(OSError):
            times.append(file.stat().st_ctime_ns)
    return times
