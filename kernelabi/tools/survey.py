"""All that the commands need to know of one compiled file, as plain data behind the cache.

A hit costs reading the file and its headers: no PTX is parsed and no layout is built. Misses are
compiled in parallel processes.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelabi import cache, findings
from kernelabi.cxx.source import Source
from kernelabi.cxx.unit import prepare
from kernelabi.errors import Error
from kernelabi.findings import Failure, Finding
from kernelabi.project.files import Project, is_binary, is_python
from kernelabi.project.levels import Levels


@dataclass(frozen=True)
class Request:
    source: Source  # C++, or else PTX, Python or a binary, as its path says
    kernels: tuple[str, ...] = ()  # to instantiate
    types: tuple[str, ...] = ()  # to look for
    lints: Levels | None = None  # None runs no lint
    python_path: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Survey:
    interface: dict[str, Any] = field(default_factory=dict)  # as in a lockfile
    findings: Sequence[Finding] = ()
    types: dict[str, str] = field(default_factory=dict)  # as `typelayout.dumps` gives them
    missing: dict[str, list[str]] = field(default_factory=dict)  # as `Missing` gives them
    is_whole: bool = False  # whether everything in the file compiled


def only_request(project: Project) -> Request:
    """For a command that works on one file, and on the first of the architectures."""
    file, *others = project.files
    if others:
        raise Failure(f"This command takes one file, and `{project.named[0]}` is several.")
    source = project.sources(file)[0]
    return Request(source, project.instantiations(file), python_path=project.python_path)


def run(requests: Sequence[Request], jobs: int | None = None) -> list[Survey]:
    keys = list(map(_key, requests))
    payloads = [cache.load(key) if key else None for key in keys]
    missed = [index for index, payload in enumerate(payloads) if payload is None]
    if missed:
        fresh = _in_parallel([requests[index] for index in missed], jobs or _cores())
        for index, payload in zip(missed, fresh, strict=True):
            payloads[index] = payload
    return [_decoded(payload) for payload in payloads if payload]


def _key(request: Request) -> str | None:
    """None if nothing short of a compile can tell whether the answer stands."""
    if is_python(request.source):
        return None
    if is_binary(request.source):
        with Path(path := request.source.path or "").open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        return cache.key("binary", path, digest, *request.types)
    try:
        unit = prepare(request.source)
    except Error:
        return None
    asked = repr(dataclasses.replace(request, source=Source("")))
    return cache.key("survey", unit.key, asked) if unit.includes.complete else None


def _answer(request: Request) -> bytes:
    from kernelabi.tools import examination

    key = _key(request)
    try:
        survey = examination.of_file(request)
    except (Error, OSError) as error:
        survey = Survey(findings=[findings.from_error(error, request.source.path)])
    payload = json.dumps(vars(survey), default=vars).encode()
    if key and findings.exit_status(survey.findings) < 2 and key == _key(request):
        cache.store(key, payload)
    return payload


def _decoded(payload: bytes) -> Survey:
    stored = json.loads(payload)
    return Survey(**stored | {"findings": [Finding(**each) for each in stored["findings"]]})


def _in_parallel(requests: Sequence[Request], jobs: int) -> list[bytes]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    from kernelabi.tools import examination  # noqa: F401  (once here, and not in every worker)

    workers = min(jobs, len(requests))
    with ProcessPoolExecutor(workers) if workers > 1 else contextlib.nullcontext() as pool:
        answers = pool.map(_answer, requests) if pool else map(_answer, requests)
        try:
            with _progress(len(requests)) as advance:  # only now: its thread must not be forked
                return [advance() or payload for payload in answers]
        except BrokenProcessPool:
            raise Failure(
                "A worker crashed or ran out of memory. Try again with --jobs 1."
            ) from None


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = ("Compiling", BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=total)
        yield lambda: progress.advance(task)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
