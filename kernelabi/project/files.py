"""Resolves settings and command-line paths to files, and each file to the sources to compile."""

from __future__ import annotations

import functools
import glob
import importlib.machinery
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelabi.amd import targets as amd
from kernelabi.binaries import files as binaries
from kernelabi.cxx.hip import sources as hip
from kernelabi.cxx.source import Command, Language, Source
from kernelabi.findings import Failure, shown, suggestion
from kernelabi.nvidia import targets
from kernelabi.project import compile_commands, walk
from kernelabi.project.database import Database, for_a_header
from kernelabi.project.headers import DEVICE_SOURCES, HEADERS, SOURCES, read
from kernelabi.project.levels import Levels
from kernelabi.project.settings import Settings
from kernelabi.scan.imports import Finder
from kernelabi.target import Target, of_vendor

_COMPILED = (".ptx", *SOURCES, *HEADERS)
_DOTTED = re.compile(r"\w+(\.\w+)*")
_MAY_HOLD_KERNELS = re.compile(rb"kernelabi|@[\w.]*(bind|kernel)\b")


@dataclass(frozen=True)
class Project:
    settings: Settings
    named: Sequence[str] = ()  # paths on the command line, which replace the settings' files
    kernels: Sequence[str] = ()  # templates to instantiate, besides the settings'
    lints: Mapping[str, str] = field(default_factory=dict)  # levels from the command line

    @functools.cached_property
    def files(self) -> list[Path]:
        """The distinct C++, PTX and Python files. A folder gives those that have kernels."""
        files = []
        for path in self.paths:
            found = self.with_kernels(walk.files_in(path, True)) if path.is_dir() else [path]
            if not found:
                raise nothing_in(path)
            files += found
        return list(dict.fromkeys(map(_resolved, files)))

    @functools.cached_property
    def paths(self) -> list[Path]:
        """The files and folders that the command line names, or else the settings."""
        settings = self.settings
        folder = Path.cwd() if self.named else settings.root
        names = self.named or (*settings.sources, *settings.modules)
        paths = [path for name in names for path in self.expand(name, folder)]
        if not self.named:
            paths += [] if settings.sources else self.database.cuda_files
            paths += [*settings.instantiate, *(p.source for p in settings.types if p.source)]
        return list(dict.fromkeys(map(_resolved, paths)))

    def with_kernels(self, files: Iterable[Path]) -> list[Path]:
        """Keeps device code, and only modules that use kernelabi, since importing runs them."""
        files = [file for file in files if file.name not in ("__main__.py", "setup.py")]
        modules = [f for f in files if f.suffix == ".py" and _MAY_HOLD_KERNELS.search(_bytes(f))]
        users = Finder(self.python_path).users_of("kernelabi", modules)
        return [file for file in files if self.is_device_source(file) or file in users]

    def is_device_source(self, file: Path) -> bool:
        """True for a .cu or a .hip file, and for a .cpp file that hipcc builds."""
        commands = self.database.commands.get(file, ())
        return file.suffix in DEVICE_SOURCES or any(command.is_hip for command in commands)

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
        """Returns a source for each build and architecture. A binary's has only its path."""
        if binaries.is_binary(file):
            return [Source("", str(file))]
        commands = self.database.commands_of(file)
        if file.suffix in HEADERS:  # On its own, a header is always read as CUDA.
            commands = list(dict.fromkeys(map(for_a_header, commands)))
        sources = [s for each in commands for s in self.built(file, each)] or self.built(file, None)
        return sources[:1] if is_ptx(sources[0]) else sources

    def built(self, file: Path, command: Command | None) -> list[Source]:
        """Returns a source for each architecture of one command."""
        settings, text = self.settings, read(file)
        language: Language = command.language if command else "cuda"
        if file.suffix in HEADERS or (file.suffix == ".c" and not command):
            language = "c" if file.suffix == ".c" and "__global__" not in text else "cuda"
        source = Source(
            text,
            str(file),
            (*settings.options, *(f"-D{each}" for each in settings.defines)),
            tuple(map(str, settings.include_dirs)),
            backend=settings.compiler,
            language=language,
            command=command,
            build=self.database.name_of(file, command) if command else "",
        )
        architectures = self._architectures(source)[: None if language == "cuda" else 1]
        return [_for_arch(source, arch, settings.architectures) for arch in architectures]

    def _architectures(self, source: Source) -> Sequence[str]:
        """CUDA and Python are compiled for both vendors if both are named, and HIP only for AMD."""
        stated, command = self.settings.architectures, source.command
        amds, nvidias = of_vendor("amd", stated), of_vendor("nvidia", stated)
        if command:
            is_hip = command.is_hip
        elif nvidias and not amds:  # HIP's headers can stand for CUDA's, given their folder.
            is_hip = source.file.suffix == hip.SUFFIX
        else:
            is_hip = is_cxx(source) and hip.is_hip(source)
        if is_hip:
            return amds or _compilable(command) or (amd.DEFAULT,)
        if is_ptx(source) or source.language != "cuda":
            stated = nvidias
        return stated or _compilable(command) or (targets.DEFAULT,)

    def guesses_target(self, file: Path) -> bool:
        """Whether nothing says which GPU the file is for."""
        commands = self.database.commands_of(file)
        return not (self.settings.architectures or any(map(_compilable, commands)))

    def instantiations(self, file: Path) -> tuple[str, ...]:
        return tuple(sorted({*self.settings.instantiate.get(file, ()), *self.kernels}))

    @functools.cached_property
    def database(self) -> Database:
        path = self.settings.compile_commands
        return Database(compile_commands.load(path) if path else {})

    def expand(self, name: str, folder: Path) -> list[Path]:
        """Resolves a path, a glob pattern or a dotted module name to files and folders."""
        path = folder / name
        suffixes = (".py", ".so", *binaries.SUFFIXES, *_COMPILED)
        if path.exists():
            found = [path]
        elif _DOTTED.fullmatch(name) and path.suffix not in suffixes:
            found = _importable(name, self.python_path)
        else:
            found = [folder / f for f in sorted(glob.glob(name, root_dir=folder, recursive=True))]  # noqa: PTH207
        if not found:
            hint = suggestion(path.name, (each.name for each in path.parent.glob("*")))
            raise Failure(f"There is no file, folder or module `{name}`.{hint}")
        return found


def nothing_in(folder: Path) -> Failure:
    return Failure(f"`{shown(folder)}` holds no .cu file, no .hip file and no module with kernels.")


def is_python(source: Source) -> bool:
    return str(source.path).endswith(".py")


def is_ptx(source: Source) -> bool:
    return str(source.path).lower().endswith(".ptx")


def is_binary(source: Source) -> bool:
    return source.path is not None and not source.text and binaries.is_binary(Path(source.path))


def is_cxx(source: Source) -> bool:
    return not (is_python(source) or is_ptx(source) or is_binary(source))


def _compilable(command: Command | None) -> tuple[str, ...]:
    names = command.architectures if command else ()
    if command and command.is_hip:
        return tuple(name for name in names if amd.parse(name).processor)
    return tuple(name for name in names if targets.parse(name).is_supported)


def _for_arch(source: Source, arch: str, stated: Sequence[str]) -> Source:
    """The settings' architectures of the same vendor replace those of the source's command."""
    if source.command and (same := of_vendor(Target.named(arch).vendor, stated)):
        source = replace(source, command=replace(source.command, architectures=same))
    return replace(source, arch=arch)


def _resolved(file: Path) -> Path:
    """Resolves links, except that a binary keeps a name like libsim.so across versions."""
    return file.parent.resolve() / file.name if binaries.is_binary(file) else file.resolve()


def _importable(dotted: str, python_path: Sequence[Path]) -> list[Path]:
    """Finds a module's file or a package's folders, without importing anything."""
    found = [*map(str, python_path), *sys.path]
    for part in dotted.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, found)
        if spec is None:
            return []
        found = list(spec.submodule_search_locations or [str(spec.origin)])
    return list(map(Path, found))


def _bytes(file: Path) -> bytes:
    """Returns nothing for an unreadable file, which is reported later if it is needed."""
    return file.read_bytes() if os.access(file, os.R_OK) else b""
