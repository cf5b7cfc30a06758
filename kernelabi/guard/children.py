"""Brings the results of a program's child processes back to its session.

A pool may kill its workers at any time, so a child writes each result at once to a file of its own.
The file starts with the child's counts, which are memory-mapped, followed by a JSON line for each
finding.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import mmap
import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernelabi.findings import Finding
from kernelabi.guard.session import Session

_COUNTS = struct.Struct("3Q")


class ProcessTree:
    """A guarded process and its descendants, which share one folder."""

    def __init__(self, session: Session, folder: str | None = None) -> None:
        """A child process passes the `folder` of its parent."""
        self.session = session
        self._folder = folder
        self._is_child = False
        if folder:
            self.enter_child()

    def folder(self) -> str:
        self._folder = self._folder or tempfile.mkdtemp(prefix="kernelabi-guard-")
        return self._folder

    def enter_child(self) -> None:
        self._is_child = True
        try:
            file, _ = tempfile.mkstemp(dir=self._folder)
        except FileNotFoundError:  # The parent's guard has ended, so nobody reads the results.
            self.session.verified, self.session.listener = [0, 0, 0], None
            return

        def append(finding: Finding) -> None:
            os.write(file, f"{json.dumps(dataclasses.astuple(finding))}\n".encode())

        os.write(file, bytes(_COUNTS.size))
        self.session.verified = memoryview(mmap.mmap(file, _COUNTS.size)).cast("Q")  # type: ignore[assignment]
        self.session.listener = append

    def collect(self) -> None:
        """Merge what the children have written so far, and stop listening to them."""
        if self._is_child or self._folder is None:
            return
        folder, self._folder = self._folder, None
        for file in sorted(Path(folder).iterdir()):
            data = file.read_bytes().ljust(_COUNTS.size, b"\0")
            lines = data[_COUNTS.size :].split(b"\n")[:-1]  # A killed child may leave half a line.
            findings = [Finding(*json.loads(line)) for line in lines]
            self.session.merge(_COUNTS.unpack_from(data), findings)
        shutil.rmtree(folder, ignore_errors=True)


_trees: list[ProcessTree] = []  # This has one entry while a guard is installed.


@contextlib.contextmanager
def collecting(session: Session, folder: str | None = None) -> Iterator[None]:
    _trees.append(ProcessTree(session, folder))
    try:
        yield
    finally:
        _trees.pop().collect()


def current() -> ProcessTree:
    return _trees[-1]


def _before_fork() -> None:
    for each in _trees:
        each.folder()


def _in_forked_child() -> None:
    for each in _trees:
        each.enter_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
