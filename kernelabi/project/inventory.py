"""Lists the files that `check` finds in a project, and how it would compile each native one.

Files are either named by the user (`explicit`) or found by searching folders. Include folders and
macros come from a compilation database if there is one, and are guessed otherwise.
"""

from __future__ import annotations

import dataclasses
import functools
import glob
import re
from collections.abc import Callable, Collection
from fnmatch import fnmatch
from pathlib import Path

from kernelabi.binaries import files as binaries
from kernelabi.cxx import dialects, includes
from kernelabi.cxx.dependence import OF_AN_AMD_GPU
from kernelabi.cxx.source import Source
from kernelabi.nvidia import options
from kernelabi.project import builds, walk
from kernelabi.project.files import Project
from kernelabi.project.headers import HEADERS, SOURCES, IncludeGraph

_DATABASES = ("compile_commands.json", "build*/compile_commands.json")
_LIBRARY = re.compile(r".*\.so(\.\d+)*")


class Inventory:
    def __init__(self, project: Project) -> None:
        settings, paths = project.settings, project.paths
        self.root = settings.root
        if project.named:
            self._searched = [path for path in paths if path.is_dir()]
            if len(self._searched) == 1 and not self._searched[0].is_relative_to(self.root):
                self.root = self._searched[0]
        else:
            scanned = [p for name in settings.scan for p in project.expand(name, self.root)]
            self._searched = [path.resolve() for path in scanned] or [self.root] * (not paths)
        self.explicit = [path for path in paths if not path.is_dir()]
        self._listed = [path for path in paths if path.is_dir() and not project.named]
        self.project = project
        if not settings.compile_commands and self._searched:
            databases = (file for name in _DATABASES for file in sorted(self.root.glob(name)))
            if database := next(databases, None):
                settings = dataclasses.replace(settings, compile_commands=database)
                self.project = dataclasses.replace(project, settings=settings)

    @property
    def searches(self) -> bool:
        """Whether folders are searched for Python and native code, beyond the named files."""
        return bool(self._searched)

    @functools.cached_property
    def found(self) -> list[Path]:
        return self._files_in([*self._searched, *self._listed])

    @functools.cached_property
    def python_files(self) -> list[Path]:
        """The Python to read. If the settings name only sources, it is all of the project's."""
        files, settings = [*self.explicit, *self.found], self.project.settings
        if not (self.project.named or self.searches):
            files = [] if settings.types or settings.modules else self._everything
        return list(dict.fromkeys(file for file in files if file.suffix == ".py"))

    @functools.cached_property
    def native_files(self) -> list[Path]:
        files = dict.fromkeys([*self.explicit, *self.found])
        return [file for file in files if file.suffix in (*SOURCES, *HEADERS)]

    @functools.cached_property
    def libraries(self) -> list[Path]:
        named = (f for f in self.explicit if binaries.is_binary(f) and binaries.is_library(f))
        return list(dict.fromkeys([*named, *(f for f in self.found if _LIBRARY.fullmatch(f.name))]))

    @functools.cached_property
    def supporting_files(self) -> list[Path]:
        """The headers and build files, which may lie outside what was named."""
        return [f for f in self._everything if f.suffix in HEADERS or builds.is_build_file(f)]

    @functools.cached_property
    def include_graph(self) -> IncludeGraph:
        files = dict.fromkeys([*self.native_files, *self.supporting_files])
        return IncludeGraph(files, self.project.settings.include_dirs)

    def device_sources(self, file: Path) -> list[Source]:
        """Returns a source for each architecture, with the include folders that it needs."""
        return [self._with_folders(source, file) for source in self.project.sources(file)]

    def host_sources(self, file: Path) -> list[Source]:
        """Returns a source for each build and vendor, and each architecture if the text asks."""
        project, graph = self.project, self.include_graph
        sources = project.sources(file)
        texts = [graph.text(each) for each in (file, *graph.headers(file))]
        if file.suffix in SOURCES and not project.is_device_source(file):  # Prefer CUDA's headers.
            sources = [s for s in sources if s.vendor == "nvidia" or s.command] or sources
        tests = {"nvidia": "__CUDA_ARCH", "amd": OF_AN_AMD_GPU}
        vendors = {each.vendor for each in sources}
        varies = {each for each in vendors if any(re.search(tests[each], text) for text in texts)}
        kept: dict[object, Source] = {}
        for each in sources:
            kept.setdefault(
                (each.command, each.arch if each.vendor in varies else each.vendor), each
            )
        sources = list(kept.values())
        if len({each.arch for each in sources}) > 1:
            sources = [
                dataclasses.replace(s, build=f"{s.build} {s.arch}".lstrip()) for s in sources
            ]
        return [self._with_folders(source, file) for source in sources]

    def includers(self, header: Path) -> list[Path]:
        """Lists the sources through which to read a header: the database's, or the nearest."""
        built = [build.file for build in self.project.database.builds_of(header)]
        nearest = self.include_graph.includer(header)
        return list(dict.fromkeys(built)) or ([nearest] if nearest else [])

    def guessed_macros(self, file: Path) -> list[list[str]]:
        """Lists the possible options for each macro that the file uses and a build may set."""
        if not self._build_macros:
            return []
        settings, graph = self.project.settings, self.include_graph
        stated = set(re.findall(r"(?m)(?:^|-[DU] ?)(\w+)", "\n".join(settings.options)))
        stated |= {each.partition("=")[0] for each in settings.defines}
        # With a compilation database, only the macros of generated headers are unknown.
        is_known = self.project.database.builds_of(file)
        used = set() if is_known else {file, *graph.headers(file)}
        texts = [*map(graph.text, used), *self.generated_for(file).values()]
        names = {name for text in texts for name in self._macros_in(text)}
        return [self._build_macros[name] for name in sorted(names - stated)]

    def generated_for(self, file: Path) -> dict[str, str]:
        """Returns the text of the generated headers that a file may include, by name."""
        graph = self.include_graph
        texts = map(graph.text, (file, *graph.headers(file))) if self._generated else ()
        names = {Path(name).name for text in texts for name, _ in includes.mentioned(text)}
        return {name: self._generated[name] for name in names & self._generated.keys()}

    def sources_of(self, stems: Collection[str]) -> set[str]:
        """Returns the source paths from which the build files make these libraries."""
        return builds.sources_of(stems, self.supporting_files)

    def _with_folders(self, source: Source, file: Path) -> Source:
        """Adds the guessed include folders, which must not shadow those of a command."""
        guesses = [*self.include_graph.folders(file), dialects.BUNDLED_HEADERS]
        more = [f"-I{folder}" for folder in guesses]
        # With -idirafter, gcc would also demote a folder that the command names.
        if source.command:
            own = {folder.resolve() for folder in options.search_order(source.command.options)}
            texts = map(self.include_graph.text, (file, *self.include_graph.headers(file)))
            # A guessed folder could change its result.
            if any("__has_include" in text for text in texts):
                guesses = []
            more = [f"-idirafter{folder}" for folder in guesses if folder.resolve() not in own]
        return dataclasses.replace(source, options=(*source.options, *more))

    @functools.cached_property
    def _everything(self) -> list[Path]:
        """All the project's files. The working folder counts only if it looks like a project."""
        if self.root in self._searched:
            return self.found
        is_project = any((self.root / mark).exists() for mark in ("pyproject.toml", ".git"))
        return self._files_in([self.root]) if is_project or not self.project.named else self.found

    @functools.cached_property
    def _build_macros(self) -> dict[str, list[str]]:
        return builds.macros(self.supporting_files)

    @functools.cached_property
    def _generated(self) -> dict[str, str]:
        return builds.generated_headers(self.supporting_files)

    @functools.cached_property
    def _macros_in(self) -> Callable[[str], set[str]]:
        return functools.cache(lambda text: builds.used_in(text, self._build_macros))

    def _files_in(self, paths: list[Path]) -> list[Path]:
        files = (f for path in paths for f in (walk.files_in(path) if path.is_dir() else [path]))
        return [file for file in dict.fromkeys(files) if not self._is_excluded(file)]

    def _is_excluded(self, file: Path) -> bool:
        settings = self.project.settings
        root = Path(glob.escape(str(settings.root)))
        patterns = (f"{root / each}{end}" for each in settings.exclude for end in ("", "/*"))
        return any(fnmatch(str(file), pattern) for pattern in patterns)
