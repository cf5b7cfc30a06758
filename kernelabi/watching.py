"""Records which files a cached result depends on, across any nested compiles.

Inside `with watch() as seen`, each compile and each read of a header is added to `seen`. A failure
of the machine, such as a full disk, marks the result as not cacheable even if the error is caught,
because such a result says nothing about the source.
"""

from __future__ import annotations

import contextlib
import re
import signal
import tempfile
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from kernelabi.errors import CompileError

# This skips indented lines, which quote the source, and the user's own #error and assert messages.
_OWN_LINE = r"^(?!\s|.*(?:#error|static assert)).*"
_MACHINE_FAILURE = re.compile(
    rf"{_OWN_LINE}(?:No space left on device|Disk quota exceeded"
    r"|Cannot allocate memory|[Oo]ut of memory|memory exhausted|Too many open files"
    r"|Input/output error|File too large|File size limit|Resource temporarily unavailable"
    r"|Read-only file system|signal terminated program|died due to signal|error while writing"
    r"|^(?:Killed|Terminated|Segmentation fault|Bus error|Aborted)\b)",
    re.MULTILINE,
)
# A program gets these from its own instructions. Any other signal comes from outside.
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
# How nvcc, gcc and a shell say that a program of theirs got one.
_CRASH_OF_A_CHILD = re.compile(
    rf"{_OWN_LINE}(?:died due to signal (?:{'|'.join(map(str, _CRASHES))})"
    r"|(?:^|error: )(?:Segmentation fault|Aborted|Illegal instruction))\b.*",
    re.MULTILINE,
)


@dataclass
class Seen:
    files: set[str] = field(default_factory=set)  # the files that were read
    folders: set[str] = field(default_factory=set)  # the folders that may have been searched
    names: set[str] = field(default_factory=set)  # the headers that may have been searched for
    may_be_cached: bool = True


_watchers: ContextVar[tuple[Seen, ...]] = ContextVar("watchers", default=())


@contextlib.contextmanager
def watch() -> Iterator[Seen]:
    token = _watchers.set((*_watchers.get(), seen := Seen()))
    try:
        yield seen
    finally:
        _watchers.reset(token)


def note(more: Seen) -> None:
    for seen in _watchers.get():
        seen.files |= more.files
        seen.folders |= more.folders
        seen.names |= more.names
        seen.may_be_cached &= more.may_be_cached


def forbid_caching() -> None:
    note(Seen(may_be_cached=False))


def machine_failure(compiler: str, words: str) -> CompileError:
    forbid_caching()
    return CompileError(
        f"{compiler} could not finish, through no fault of the source: {words.strip()}\n\n"
        f"Check the free memory, and the free space in {tempfile.gettempdir()}. Then try again."
    )


def blames_machine(log: str) -> bool:
    return _MACHINE_FAILURE.search(log) is not None


def _crash(compiler: str, words: str) -> CompileError:
    forbid_caching()  # a lack of memory can end the same way
    return CompileError(
        f"{compiler} crashed on this code: {words}\n\n"
        "A mistake that it fails to report can cause that, most often in inline assembly or "
        "handwritten PTX. Check that code first, and then try another release of the compiler."
    )


def require_finished(compiler: str, status: int, log: str) -> None:
    """Raises if the compiler crashed, was killed, or ran out of something."""
    number = status - 128 if 128 < status < 160 else -status  # a shell adds 128 to a signal's
    rest = _CRASH_OF_A_CHILD.sub("", log)
    if status and (number in _CRASHES or rest != log) and not blames_machine(rest):
        raise _crash(compiler, log.strip() or signal.Signals(number).name)
    if number > 0 or (status and (not log.strip() or blames_machine(log))):
        raise machine_failure(compiler, log.strip() or f"it ended with status {status}.")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder for a compiler."""
    try:
        with tempfile.TemporaryDirectory(prefix="kernelabi-") as folder:
            yield Path(folder).resolve()
    except OSError:
        forbid_caching()
        raise
