"""Records what a guarded run has verified, refused and left unverified.

A hook judges a call and tells the session, which decides whether the call goes ahead and attributes
the finding to the program's line. Hooks may call in from any thread.
"""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import dataclass, replace
from types import FrameType

from kernelabi.errors import PACKAGE_FOLDER, AbiError, AbiWarning, DeviceFault
from kernelabi.findings import Finding, Severity, counted
from kernelabi.project.settings import Settings

# These are the indices into `Session.verified`. The last entry is only a flag, not a count.
LAUNCHES, CALLS, OWN_KERNELS = range(3)

_MAX_REPEATS = 3  # One wrong struct is reported at no more than this many lines.


@dataclass(frozen=True)
class GuardOptions:
    keep_going: bool = False  # A wrong call is recorded and goes ahead.
    sanitize: bool = False
    warns: bool = False  # No report will follow, so warnings and notes are shown at once.


class Session:
    def __init__(self, options: GuardOptions, settings: Settings, uses_stand_ins: bool) -> None:
        self.options = options
        self.settings = settings
        self.uses_stand_ins = uses_stand_ins
        # Hooks increment these counts. They must not keep the sequence, since a fork replaces it.
        self.verified: MutableSequence[int] = [0, 0, 0]
        self.listener: Callable[[Finding], None] | None = None  # It gets each new finding.
        self._findings: dict[tuple[object, ...], Finding] = {}
        self._lines_by_struct: dict[tuple[str, ...], dict[tuple[object, ...], Finding]] = {}

    @property
    def findings(self) -> list[Finding]:
        """Each finding is listed once, however often its line ran."""
        return list(self._findings.values())

    def refuse(self, error: AbiError, rule: str, subject: str) -> None:
        """Record a wrong call and raise `error`, unless it is waived or the run keeps going."""
        __tracebackhide__ = True
        finding = _at_caller("error", rule, str(error), subject)
        if not self._is_waived(finding):
            self.add(self._unless_repeated(finding, error))
            if not self.options.keep_going:
                raise error.with_traceback(None) from None

    def _unless_repeated(self, finding: Finding, error: AbiError) -> Finding:
        """Replace a finding by a note once its wrong struct has been reported often enough."""
        members = tuple(str(each) for each in error.differences if each.path)
        if not members:
            return finding
        lines = self._lines_by_struct.setdefault(members, {})
        if len(lines) < _MAX_REPEATS or (finding.file, finding.line) in lines:
            lines[finding.file, finding.line] = finding
            return finding
        message = "Calls at further lines have the same mismatch, and are not listed."
        return replace(next(iter(lines.values())), severity="note", message=message)

    def fault(self, fault: DeviceFault, subject: str) -> None:
        """Record what the CPU device found in a kernel, in case the program catches it."""
        finding = _at_caller("error", "device-fault", str(fault), subject)
        if not self._is_waived(finding):
            self.add(finding)

    def warn(self, message: str, rule: str, subject: str) -> None:
        """Record a call that only happens to work."""
        finding = _at_caller("warning", rule, message, subject)
        if not self._is_waived(finding) and self.add(finding) and self.options.warns:
            warnings.warn_explicit(message, AbiWarning, finding.file or "", finding.line or 0)

    def unverified(self, subject: str, reason: str) -> None:
        """Record that the calls of a kernel or function go ahead unchecked."""
        message = f"`{subject}` was not verified. {reason}"
        finding = _at_caller("note", "not-compared", message, subject)
        if not self._is_waived(finding) and self.add(finding) and self.options.warns:
            logging.getLogger("kernelabi").warning(message)

    def add(self, finding: Finding) -> bool:
        """Record a finding and return whether it is new, ignoring values and thread indices."""
        headline = finding.message.partition("\n")[0].partition(", in block (")[0]
        key = finding.severity, finding.file, finding.line, headline
        is_new = self._findings.setdefault(key, finding) is finding
        if is_new and self.listener:
            self.listener(finding)
        return is_new

    def merge(self, verified: Sequence[int], findings: Sequence[Finding]) -> None:
        """Take in the results of another process."""
        for kind, count in enumerate(verified):
            self.verified[kind] += count
        for finding in findings:
            self.add(finding)

    def summary(self) -> str:
        launches, calls, own_kernels = self.verified
        counts = [counted(launches, "launch")] * bool(launches)
        counts += [counted(calls, "ctypes call")] * bool(calls)
        sentences = [f"Verified {' and '.join(counts)}."] * bool(counts)
        if launches and self.uses_stand_ins:
            sanitizer = ", under the sanitizer" * self.options.sanitize
            sentences.append(f"Kernels ran on the CPU device{sanitizer}.")
        if own_kernels:
            sentences.append("Verified the arguments of kernelabi's own kernels.")
        sentences = sentences or ["Verified nothing."]
        if names := sorted({f.subject for f in self.findings if f.rule == "not-compared"}):
            sentences.append(f"Not verified: {', '.join(names)}.")
        return " ".join(sentences)

    def conclusions(self) -> list[Finding]:
        """The findings, and a warning if the run passed only because nothing was verified."""
        if any(self.verified) or any(f.severity == "error" for f in self.findings):
            return self.findings
        message = (
            "Nothing was verified: the program made no launch through kernelabi, CuPy, PyCUDA or "
            "cuda.core, and no ctypes call, that could be checked."
        )
        return [*self.findings, Finding("warning", "nothing-compared", message)]

    def _is_waived(self, finding: Finding) -> bool:
        return any(waiver.covers(finding) for waiver in self.settings.waive)


def caller() -> FrameType:
    """The innermost frame that is not kernelabi's own."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
    return frame


def _at_caller(severity: Severity, rule: str, message: str, subject: str) -> Finding:
    frame = caller()
    return Finding(severity, rule, message, frame.f_code.co_filename, frame.f_lineno, subject)
