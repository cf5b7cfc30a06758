"""From settings and paths to the files of a run, and to how each C++ file is compiled."""

from __future__ import annotations

import functools
import glob
import importlib.machinery
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelabi.binaries import files as binaries
from kernelabi.cxx.source import Source
from kernelabi.cxx.unit import prepare
from kernelabi.findings import Failure, shown, suggestion
from kernelabi.project import compile_commands
from kernelabi.project.compile_commands import Command
from kernelabi.project.levels import Levels
from kernelabi.project.settings import DEFAULT_ARCH, Settings

HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh")
_COMPILED = (".cu", ".ptx", ".c", ".cc", ".cpp", ".cxx", *HEADERS)
_GENERATED = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt")  # each marks such a folder
_DOTTED = re.compile(r"\w+(\.\w+)*")
# Importing a module runs it, so of a folder's only those are imported that may hold kernels.
_MAY_HOLD_KERNELS = re.compile(rb"kernelabi|@[\w.]*(bind|kernel)\b")


@dataclass(frozen=True)
class Project:
    settings: Settings
    named: Sequence[str] = ()  # on the command line, in place of the settings' files
    kernels: Sequence[str] = ()  # templates to instantiate, besides the settings'
    lints: Mapping[str, str] = field(default_factory=dict)  # levels from the command line

    @functools.cached_property
    def files(self) -> list[Path]:
        """C++, PTX and Python files alike, each once."""
        settings = self.settings
        folder = Path.cwd() if self.named else settings.root
        names = self.named or (*settings.sources, *settings.modules)
        files = [file for name in names for file in self._expand(name, folder)]
        if not self.named:
            files += self._commands if not settings.sources else ()
            files += [*settings.instantiate, *(p.source for p in settings.types if p.source)]
        return list(dict.fromkeys(map(_resolved, files)))

    @property
    def python_path(self) -> tuple[Path, ...]:
        root = self.settings.root
        return (*self.settings.python_path, root, root / "src")

    @property
    def lockfile(self) -> Path:
        return self.settings.lockfile or self.settings.root / "kernelabi.lock"

    @property
    def levels(self) -> Levels:
        return Levels(self.settings.lints, self.lints)

    def sources(self, file: Path) -> list[Source]:
        """One for each architecture. That of a binary has only its path."""
        if binaries.is_binary(file):
            return [Source("", str(file))]
        settings, command = self.settings, self._command(file)
        options = (*command.options, *settings.options, *(f"-D{d}" for d in settings.defines))
        folders = tuple(map(str, settings.include_dirs))
        architectures = settings.architectures or command.architectures or (DEFAULT_ARCH,)
        source = Source(_read(file), str(file), options, folders, backend=settings.compiler)
        return [
            replace(source, arch=arch) for arch in architectures[: 1 if is_ptx(source) else None]
        ]

    def instantiations(self, file: Path) -> tuple[str, ...]:
        return tuple(sorted({*self.settings.instantiate.get(file, ()), *self.kernels}))

    @functools.cached_property
    def _commands(self) -> dict[Path, Command]:
        database = self.settings.compile_commands
        return compile_commands.load(database) if database else {}

    def _command(self, file: Path) -> Command:
        """A header has no command of its own, so it takes that of a file which includes it."""
        if file in self._commands or file.suffix not in HEADERS:
            return self._commands.get(file, Command())
        return self._header_commands.get(file, Command())

    @functools.cached_property
    def _header_commands(self) -> dict[Path, Command]:
        return {
            header: command
            for file, command in reversed(self._commands.items())
            if file.is_file()
            for header in prepare(Source(_read(file), str(file), command.options)).includes.headers
        }

    def _expand(self, name: str, folder: Path) -> list[Path]:
        path = folder / name
        if path.exists():
            found = [path]
        elif _DOTTED.fullmatch(name) and path.suffix not in (
            ".py",
            ".so",
            *binaries.SUFFIXES,
            *_COMPILED,
        ):
            found = _importable(name, self.python_path)
        else:
            found = [folder / f for f in sorted(glob.glob(name, root_dir=folder, recursive=True))]  # noqa: PTH207
        if not found:
            hint = suggestion(path.name, (each.name for each in path.parent.glob("*")))
            raise Failure(f"There is no file, folder or module `{name}`.{hint}")
        files = [file for each in found for file in (_within(each) if each.is_dir() else [each])]
        if not files:
            raise Failure(f"`{shown(found[0])}` holds no .cu file and no module with kernels.")
        return files


def is_python(source: Source) -> bool:
    return str(source.path).endswith(".py")


def is_ptx(source: Source) -> bool:
    return str(source.path).lower().endswith(".ptx")


def is_binary(source: Source) -> bool:
    return source.path is not None and not source.text and binaries.is_binary(Path(source.path))


def is_cxx(source: Source) -> bool:
    return not (is_python(source) or is_ptx(source) or is_binary(source))


def _resolved(file: Path) -> Path:
    """A link such as libsim.so keeps its name, which stays the same from version to version."""
    return file.parent.resolve() / file.name if binaries.is_binary(file) else file.resolve()


def _importable(dotted: str, python_path: Sequence[Path]) -> list[Path]:
    """A module's file or a package's folders, without importing anything."""
    found = [*map(str, python_path), *sys.path]
    for part in dotted.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, found)
        if spec is None:
            return []
        found = list(spec.submodule_search_locations or [str(spec.origin)])
    return list(map(Path, found))


def _within(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in ("__main__.py", "setup.py"):
            continue
        if path.is_dir():
            if not path.is_symlink() and not any((path / mark).exists() for mark in _GENERATED):
                yield from _within(path)
        elif path.suffix == ".cu" or (
            path.suffix == ".py" and _MAY_HOLD_KERNELS.search(path.read_bytes())
        ):
            yield path


def _read(file: Path) -> str:
    return file.read_text("utf-8-sig", "surrogateescape")
