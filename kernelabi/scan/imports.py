"""Resolves the name in an import statement to a file, without importing anything."""

from __future__ import annotations

import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

_STATEMENT = re.compile(
    r"(?m)(?:^|;)[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*|.*)"
)
_IMPORTED = re.compile(r"(?:^|[,(])\s*([\w.]+)")


class Finder:
    """Looks where Python would: beside the importing file's package, and then in `roots`."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._find = functools.cache(self._find_from)
        self.inside = functools.cache(_inside)

    def find(self, dotted: str, level: int, importer: Path) -> Path | None:
        """Return a module's file, or the folder of a package that has no `__init__.py`."""
        return self._find(dotted, level, importer.parent)

    def _find_from(self, dotted: str, level: int, folder: Path) -> Path | None:
        if level:
            bases = [folder, *folder.parents][level - 1 : level]
        else:
            top = folder
            while (top / "__init__.py").is_file() and top != top.parent:
                top = top.parent
            bases = [top, *self._roots]
        found = (self.inside(base, dotted) for base in bases)
        return next((each for each in found if each and (level or _has_modules(each))), None)

    def users_of(self, package: str, files: Collection[Path]) -> set[Path]:
        """Select the files that import `package`, directly or through the project's modules."""
        importers: defaultdict[Path | None, list[Path]] = defaultdict(list)
        pending, seen = list(files), set(files)
        for file in pending:
            for dotted, level in _imports(file):
                if not level and dotted.partition(".")[0] == package:
                    importers[None].append(file)
                elif (found := self.find(dotted, level, file)) and found.is_file():
                    importers[found].append(file)
                    pending += {found} - seen
                    seen.add(found)
        users: set[Path] = set()
        pending = importers[None]
        for file in pending:
            if file not in users:
                users.add(file)
                pending += importers[file]
        return users.intersection(files)


def _inside(folder: Path, dotted: str) -> Path | None:
    path = folder.joinpath(*filter(None, dotted.split(".")))
    with contextlib.suppress(OSError):  # The folder may be closed, or the name too long.
        for file in (path / "__init__.py", path.parent / f"{path.name}.py"):
            if file.is_file():
                return file
        return path if path.is_dir() else None
    return None


def _has_modules(found: Path) -> bool:
    """A folder of C++ that is called `cuda` must not hide the real package."""
    return found.is_file() or any(found.glob("*.py"))


def _imports(file: Path) -> Iterator[tuple[str, int]]:
    """Yield each module that a file may import, and the number of dots before its name."""
    for dots, origin, rest in _STATEMENT.findall(file.read_text("utf-8-sig", "replace")):
        names = _IMPORTED.findall(rest)
        if dots or origin:
            names = [origin, *(f"{origin}.{name}" for name in names)]
        yield from ((name, len(dots)) for name in names)
