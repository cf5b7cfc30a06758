"""Works out which of a project's files include which, and the include folders that they need.

No build system is run. A header that is not beside its includer is looked for among all of the
project's headers, by the end of its path.
"""

from __future__ import annotations

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelabi.cxx import includes

HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh")
DEVICE_SOURCES = (".cu", ".hip")
SOURCES = (*DEVICE_SOURCES, ".c", ".cc", ".cpp", ".cxx")
MAX_BYTES = 16 << 20  # Larger files are not searched.

_SYSTEM = Path("/usr/include")


class _Inclusion(NamedTuple):
    header: Path
    folder: Path | None  # the include folder that it needs, if any


def read(file: Path) -> str:
    return file.read_text("utf-8-sig", "surrogateescape")


class IncludeGraph:
    def __init__(self, files: Iterable[Path], include_dirs: Sequence[Path]) -> None:
        self._include_dirs = include_dirs
        self._sources = []
        self._by_name = defaultdict(list)
        for file in files:
            self._by_name[file.name].append(file)
            self._sources += [file] * (file.suffix in SOURCES)
        self.text = functools.cache(read_or_empty)
        self._direct = functools.cache(self._included_by)

    def headers(self, file: Path) -> list[Path]:
        """Lists all the headers that a file may read, ignoring `#if`."""
        return [each.header for each in self._closure(self._direct(file))]

    def folders(self, file: Path) -> list[Path]:
        return self._folders(self._direct(file))

    def folders_for(self, text: str, own_folder: Path) -> list[Path]:
        """Lists the include folders for C++ in a string of a Python file in `own_folder`."""
        direct = self._inclusions(text, own_folder)
        return self._folders([each._replace(folder=each.folder or own_folder) for each in direct])

    def includer(self, header: Path) -> Path | None:
        """Picks a source that includes the header: one of the same stem, or the nearest."""
        layer, seen = [header], {header}
        while layer:
            layer = [each for file in layer for each in self._includers.get(file, ())]
            layer = [each for each in dict.fromkeys(layer) if each not in seen]
            seen.update(layer)
            if sources := [each for each in layer if each.suffix in SOURCES]:
                return max(sources, key=lambda s: (s.stem == header.stem, _nearness(s, header)))
        return None

    @functools.cached_property
    def _includers(self) -> dict[Path, list[Path]]:
        found, pending = defaultdict(list), list(self._sources)
        for file in pending:
            for header, _ in self._direct(file):
                pending += [header] * (header not in found)
                found[header].append(file)
        return found

    def _folders(self, direct: Sequence[_Inclusion]) -> list[Path]:
        return list(dict.fromkeys(each.folder for each in self._closure(direct) if each.folder))

    def _closure(self, direct: Sequence[_Inclusion]) -> list[_Inclusion]:
        found, seen = list(direct), set(direct)
        for header, _ in found:
            found += [each for each in self._direct(header) if each not in seen]
            seen.update(self._direct(header))
        return found

    def _included_by(self, file: Path) -> list[_Inclusion]:
        return list(self._inclusions(self.text(file), file.parent))

    def _inclusions(self, text: str, own_folder: Path) -> Iterator[_Inclusion]:
        for name, is_quoted in includes.mentioned(text):
            bases = [*[own_folder] * is_quoted, *self._include_dirs]
            if base := next((each for each in bases if os.path.isfile(each / name)), None):  # noqa: PTH113
                yield _Inclusion(Path(os.path.normpath(base / name)), None)
            elif is_quoted or "/" in name or not os.path.isfile(_SYSTEM / name):  # noqa: PTH113
                parts = Path(name).parts
                same_name = self._by_name.get(parts[-1], ()) if parts else ()
                matches = [each for each in same_name if each.parts[-len(parts) :] == parts]
                if matches and "." in name:
                    header = max(matches, key=lambda each: _nearness(each, own_folder / name))
                    yield _Inclusion(header, header.parents[len(parts) - 1])


def read_or_empty(file: Path) -> str:
    """Reads a file for searching. If an unreadable one is needed, the compiler reports it."""
    try:
        return read(file) if file.stat().st_size <= MAX_BYTES else ""
    except OSError:
        return ""


def _nearness(file: Path, other: Path) -> tuple[int, int]:
    return len(Path(os.path.commonpath([file, other])).parts), -len(file.parts)
