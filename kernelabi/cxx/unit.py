"""Prepares a source for compiling: cleans its text, parses its options and snapshots its headers.

The result is a `Unit`, whose key identifies every cached result that is derived from it.
"""

from __future__ import annotations

import dataclasses
import os
import re
from dataclasses import dataclass
from pathlib import Path

from kernelabi import cache, watching
from kernelabi.amd import hiprtc
from kernelabi.cxx import dialects, includes, options, outline
from kernelabi.cxx.source import Source
from kernelabi.dwarf import escapes
from kernelabi.errors import CompileError
from kernelabi.nvidia import toolkit
from kernelabi.nvidia.toolkit import toolchain_key
from kernelabi.target import Target

STRING_NAME = "<string>"
BACKENDS = ("auto", "nvrtc", "nvcc")

_FOLDER_FLAG = re.compile(r"(?<![^ ,=])-(?:I|isystem|iquote|idirafter)[ ,=]?([^ ,]+)")


@dataclass(frozen=True)
class Unit:
    name: str  # the file name in errors and line information
    folder: Path  # It is searched first for "quoted" headers.
    body: str  # the user's text, without a byte order mark or Windows line ends
    text: str  # what the compiler reads
    options: options.UnitOptions
    includes: includes.Includes
    backend: str
    written_for: str | None
    keeps_escapes: bool
    is_saved: bool = False  # whether the file of that name holds `body`
    is_loaded: bool = False  # whether a module holds it, so later edits must be ignored
    knows_headers: bool = False  # whether the compiler has already listed the headers
    is_edited: bool = False  # whether host code has been left out of its texts

    @property
    def is_for_amd(self) -> bool:
        return Target.named(self.options.arch).vendor == "amd"

    @property
    def key(self) -> str:
        """A cache key that covers everything that affects the compiler's output."""
        return cache.key(
            self.includes.key,
            repr((self.options, self.is_saved, self.keeps_escapes)),
            toolchain_key(),
            hiprtc.toolchain_key() if self.is_for_amd else "",
        )

    def is_current(self) -> bool:
        """Whether the files still hold the text that it was prepared with."""
        return self.includes.is_current() and (not self.is_saved or _holds(self.name, self.body))

    def is_confirmed_by(self, later: Unit) -> bool:
        """Whether `later` has the same text, so that a result for this unit holds for it too.

        The keys may still differ, if a compiler has reported more headers in between.
        """
        mine, theirs = self.includes, later.includes
        is_same = (mine.guess, mine.headers) == (theirs.guess, theirs.headers)
        if self.has_byte_order_mark:  # NVRTC then saw only copies of the known files.
            is_same &= mine.candidates == theirs.candidates
        return self.key == later.key or (is_same and self.is_current())

    @property
    def has_byte_order_mark(self) -> bool:
        return any(text.startswith("\ufeff") for text in self.includes.headers.values())

    @property
    def has_names_beyond_ascii(self) -> bool:
        return any(
            map(outline.has_names_beyond_ascii, (self.body, *self.includes.headers.values()))
        )

    @property
    def includes_itself(self) -> bool:
        return self.includes.header_at(self.name) is not None

    @property
    def header_names(self) -> list[str]:
        """The names in the `#include` lines of the user's files."""
        texts = (self.text, *self.includes.headers.values())
        return list(dict.fromkeys(name for text in texts for name, _ in includes.mentioned(text)))

    @property
    def library_folders(self) -> list[str]:
        """The folders of the libraries that it includes, which are to be searched last."""
        names = self.header_names
        libraries = (*toolkit.library_folders(names), *dialects.folders_of(names))
        return [*map(str, self.options.toolkit_dirs), *libraries]

    def words(self, pattern: str) -> list[str]:
        """Finds all matches of `pattern` in the user's files, including their comments."""
        texts = [*reversed(list(self.includes.headers.values())), self.text]
        return list(dict.fromkeys(word for text in texts for word in re.findall(pattern, text)))

    @property
    def restore_names(self) -> escapes.Restore:
        """A function that turns CUDA's escapes in a name back into the source's letters."""
        texts = [self.text, *self.includes.headers.values()]
        return str if self.keeps_escapes else escapes.as_written_in(texts)

    def type_names(self) -> list[str]:
        """Guesses at the full names of the types in the user's files, the nearest first."""
        texts = (self.body, *self.includes.headers.values())
        return [name for text in texts for name in outline.type_names(text)]


@dataclass(frozen=True)
class LoadedSource(Source):
    """A source that a module was compiled from. It keeps its headers and options as they were."""

    unit: Unit = dataclasses.field(kw_only=True, compare=False, repr=False)


def prepare(source: Source) -> Unit:
    if source.backend not in BACKENDS:
        raise ValueError(f"backend must be one of {BACKENDS}, not {source.backend!r}")
    if isinstance(source, LoadedSource):
        kept = source.unit.options.retargeted(source)
        return dataclasses.replace(
            source.unit, options=kept, keeps_escapes=source.keeps_escapes, is_loaded=True
        )
    parsed = options.parse(source)
    path = None if source.path is None else Path(source.path).absolute()
    name = STRING_NAME if path is None else str(path)
    folder = Path.cwd() if path is None else path.parent

    body = cleaned(source.text)
    _check_is_text(body, name)
    opening = parsed.definitions
    opening += "".join(f"#include {_located(header, parsed)}\n" for header in parsed.pre_includes)
    text = opening + line_directive(name) + body
    search = (*parsed.include_dirs, *_host_folders(parsed, folder))
    context = "\n".join([name, repr((parsed, source.backend, source.written_for)), toolchain_key()])
    found = includes.scan(includes.Query(text, folder, search, context))
    files = {*map(str, found.headers), *found.installed}
    watching.note(watching.Seen(files, set(found.folders), set(found.names)))
    if path is not None and cleaned(found.header_at(name) or "\0") == body:
        # The source includes itself, and `#pragma once` works only in an included file.
        text = f'{opening}#include "{found.resolved(name)}"\n'
    is_saved = path is not None and _holds(name, body)
    return Unit(
        name,
        folder,
        body,
        text,
        parsed,
        found,
        source.backend,
        source.written_for,
        source.keeps_escapes,
        is_saved,
    )


def line_directive(name: str) -> str:
    """Returns a directive that makes the next line the first of a file called `name`."""
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", name)
    return f'#line 1 "{escaped}"\n'


def cleaned(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _holds(file: str, body: str) -> bool:
    text = includes.text_of(file) if Path(file).is_file() else None
    return text is not None and cleaned(text) == body


def _located(header: str, parsed: options.UnitOptions) -> str:
    """Compilers look for a pre-included header in the working folder, and then along -I."""
    if Path(header).is_file():
        return f'"{Path(header).absolute()}"'
    is_on_path = any((folder / header).is_file() for folder in parsed.include_dirs)
    return f"<{header}>" if is_on_path else f'"{header}"'


def _host_folders(parsed: options.UnitOptions, folder: Path) -> list[Path]:
    """Lists the other folders that nvcc's host compiler searches, when it runs in `folder`."""
    flags = [os.environ.get(name, "") for name in toolkit.NVCC_FLAGS]
    paths = (os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
    names = [*_FOLDER_FLAG.findall(" ".join(flags)), *os.pathsep.join(paths).split(os.pathsep)]
    return [folder / name for name in (*names, "/usr/local/include") if name]


def _check_is_text(body: str, name: str) -> None:
    if found := re.search("[\0\ud800-\udc7f\udd00-\udfff]", body):
        line = body.count("\n", 0, found.start()) + 1
        raise CompileError(
            f"{name}:{line}: C++ cannot hold the character {found[0]!a}. Save the file as UTF-8.",
            file=name,
            line=line,
        )
