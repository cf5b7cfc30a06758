"""Parses the log of a failed compile: where its errors are, and what kind of problem they show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from kernelabi.dwarf.escapes import without_universal_names
from kernelabi.errors import AbiError, CompileError, Error

# Generated lines get this file name, so that their errors can be told from the user's.
APPENDIX = "<kernelabi>"

_ERROR = re.compile(
    r"^(?P<file>\S.*?)(?:\((?P<line>\d+)\)|:(?P<gcc_line>\d+)(?::\d+)?): "
    r"(?:catastrophic |fatal )?error(?: #[\w-]+)?: (?P<message>.*)",
    re.MULTILINE,
)
_NOTE = re.compile(r"^(\S.*?)\((\d+)\): note", re.MULTILINE)
_APPENDIX_LINE = re.compile(rf"{APPENDIX}(?:\((\d+)\)|:(\d+))|at line (\d+) of .*{APPENDIX}")
_SUMMARY = re.compile(
    r"^(\d+ .*errors? (detected in|generated when)|[Cc]ompilation terminated).*", re.MULTILINE
)
_NO_HEADER = re.compile(
    r'cannot open source file "(.*?)"|error: (.*): No such file or directory'
    r"|error: '(.*)' file not found"
)
_QUOTATION = re.compile(r"^(.*\\[uU].*)\n( *)(?=\^$)", re.MULTILINE)  # a line above a caret
_STRAY_LETTER = re.compile(r"error: (unrecognized token|expected an identifier)\n.*[^\0-\x7f]")
_HOST_CODE = re.compile(r"cannot open source file|JIT mode|kernel launch|unrecognized option")


class Diagnostic(NamedTuple):
    file: str
    line: int
    message: str


class Missing(NamedTuple):
    """Why a name has no layout."""

    message: str
    cause: Literal["unknown", "incomplete", "indescribable"] = "unknown"

    def error(self) -> Error:
        return CompileError(self.message) if self.cause == "unknown" else AbiError(self.message)


class Unmeasured(NamedTuple):
    """A kernel template that host code launches, where that code could not be compiled."""

    kernel: str
    reason: str  # the compiler's error
    file: str
    line: int

    @property
    def explanation(self) -> str:
        return (
            f"Host code that may instantiate `{self.kernel}` does not compile with hiprtc "
            f"({self.reason}). Name its instances with --kernel"
        )


class Rejection(Exception):
    """A failed compile. It becomes a `CompileError` unless the caller can work around it."""

    def __init__(self, log: str, files: Sequence[str] = ()) -> None:
        self.files = files  # the headers that were read, if the compiler listed them
        log = _QUOTATION.sub(_with_caret_moved, log)
        log = without_universal_names(log)
        self.log = _SUMMARY.sub("", log).strip()
        self.diagnostics = [
            Diagnostic(found["file"], int(found["line"] or found["gcc_line"]), found["message"])
            for found in _ERROR.finditer(log)
        ]
        # These lines of the appendix have an error, or instantiate a template that has one.
        self.appendix_lines = {int("".join(groups)) for groups in _APPENDIX_LINE.findall(log)}

    @property
    def only_appendix(self) -> bool:
        return {diagnostic.file for diagnostic in self.diagnostics} == {APPENDIX}

    @property
    def suggests_host_code(self) -> bool:
        return _HOST_CODE.search(self.log) is not None

    @property
    def has_letters_beyond_ascii(self) -> bool:
        """Whether NVRTC stopped at a line with a non-ASCII character."""
        return _STRAY_LETTER.search(self.log) is not None

    @property
    def missing_header(self) -> str:
        found = _NO_HEADER.search(self.log)
        return "".join(found.groups("")) if found else ""

    def gets_past(self, other: Rejection) -> bool:
        """Whether this compiler accepted the line of the other's first error."""
        lines = {diagnostic[:2] for diagnostic in self.diagnostics}
        return bool(lines and other.diagnostics) and other.diagnostics[0][:2] not in lines

    def error(self, advice: str = "") -> CompileError:
        message = f"{self.log}\n\n{advice}".strip()
        first = next((c for c in self.diagnostics if c.file != APPENDIX), None)
        if first is not None:
            return CompileError(message, file=first.file, line=first.line)
        if note := _NOTE.search(self.log):  # An error at the end of the file has a note.
            return CompileError(message, file=note[1], line=int(note[2]))
        return CompileError(message)


def _with_caret_moved(quotation: re.Match[str]) -> str:
    """Moves the caret left, since the quoted line shrinks when its escapes are decoded."""
    line, column = quotation[1], len(quotation[2])
    return f"{line}\n{' ' * len(without_universal_names(line[:column]))}"
