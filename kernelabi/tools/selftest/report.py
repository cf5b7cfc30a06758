"""Runs the self-test on all devices at once, and writes a report that names no user.

This process never touches a driver or a compiler, so that it outlives whatever they do.
"""

from __future__ import annotations

import contextlib
import getpass
import platform
import re
import signal
import sys
import tempfile
import textwrap
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import kernelabi
from kernelabi.tools.selftest import supervisor
from kernelabi.tools.selftest.results import NOT_RUN, Outcome

Outcomes = Mapping[str, Mapping[str, Outcome]]  # by device, and then by check

_SUITE = f"{__package__}.suite"
_PACKAGES = re.compile(
    r"numpy|llvmlite|torch|.*cupy.*|cuda.bindings|nvidia.(cuda.*|nvjit.*|nvvm.*)|hip.python|ziglang"
)


def self_test() -> tuple[str, bool]:
    """Returns the report, and whether every check passed. Ctrl-C gives the report so far."""
    started = time.monotonic()
    temporary = tempfile.TemporaryDirectory(prefix="kernelabi-", ignore_cleanup_errors=True)
    with _noticing_ctrl_c(), temporary as name, ThreadPoolExecutor(64) as pool:
        folder = Path(name)
        running = {"cpu": pool.submit(supervisor.run_checks, _SUITE, "cpu", folder)}
        doctor = pool.submit(supervisor.python, ["-m", "kernelabi", "doctor"])
        survey = supervisor.python(["-m", f"{__package__}.survey"])
        gpus = dict(re.findall(r"^((?:cuda|hip):\d+) (.*)", survey.output, re.MULTILINE))
        running |= {gpu: pool.submit(supervisor.run_checks, _SUITE, gpu, folder) for gpu in gpus}
        outcomes = {device: future.result() for device, future in running.items()}
        machine = doctor.result().output.rstrip()
    if survey.status != 0:
        outcomes["GPUs"] = {supervisor.STARTING: survey.as_outcome()}
    verdicts, passed = describe(outcomes)
    lines = [machine, "", *_system(), *(f"{gpu:<9}{text}" for gpu, text in gpus.items()), ""]
    lines += [verdicts, f"The self-test took {time.monotonic() - started:.0f} s.", ""]
    return anonymous("\n".join(lines)), passed


def describe(outcomes: Outcomes) -> tuple[str, bool]:
    """Judges the outcomes. Returns a table with the details below it, and whether all passed."""
    names = list(dict.fromkeys(name for found in outcomes.values() for name in found))
    judged = {
        device: {name: each.judged(outcomes["cpu"].get(name)) for name, each in found.items()}
        for device, found in outcomes.items()
    }
    width = max(map(len, names)) + 2
    lines = [" " * width + "".join(f"{device:9}" for device in judged)]
    for name in names:
        cells = (f"{found.get(name, NOT_RUN).status:9}" for found in judged.values())
        lines.append(f"{name:{width}}{''.join(cells)}")
    lines += _details(names, judged)
    every = [outcome for found in judged.values() for outcome in found.values()]
    counts = Counter(outcome.status.lower() for outcome in every)
    passed = all(outcome.passed for outcome in every)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    lines += ["", f"{'Passed' if passed else 'NOT PASSED'}: {tally}."]
    return "\n".join(line.rstrip() for line in lines), passed


def anonymous(text: str) -> str:
    """The text without the user's name, and without the folders that may tell who they are."""
    folders = {str(Path(kernelabi.__file__).parents[1]): "<packages>", sys.prefix: "<python>"}
    with contextlib.suppress(RuntimeError):
        folders[str(Path.home())] = "~"
    for folder in sorted(folders, key=len, reverse=True):
        if Path(folder).parent != Path(folder):
            text = re.sub(rf"(?<![\w/]){re.escape(folder)}(?![\w.-])", folders[folder], text)
    text = re.sub(r"(?<=[/\\])(home|Users)([/\\])[^/\\\s]+", r"\1\2<user>", text)
    with contextlib.suppress(OSError, KeyError):  # A container's user may have no name.
        text = re.sub(rf"(?<=[/\\_-]){re.escape(getpass.getuser())}(?![^\W_])", "<user>", text)
    return text


@contextlib.contextmanager
def _noticing_ctrl_c() -> Iterator[None]:
    supervisor.interrupted.clear()
    previous = signal.signal(signal.SIGINT, lambda *_: supervisor.interrupted.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _system() -> Iterator[str]:
    versions = {(each.name or "").lower(): each for each in [*metadata.distributions()][::-1]}
    used = (f"{n}=={versions[n].version}" for n in sorted(versions) if _PACKAGES.fullmatch(n))
    yield f"system   {platform.platform()}"
    yield textwrap.fill(
        f"packages {' '.join(used)}", 100, subsequent_indent=" " * 9, break_on_hyphens=False
    )


def _details(names: list[str], judged: Outcomes) -> Iterator[str]:
    """Devices and checks that have the same to say share a paragraph."""
    paragraphs: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for name in names:
        devices: dict[tuple[str, ...], list[str]] = {}
        for device, found in judged.items():
            if details := found.get(name, NOT_RUN).details:
                devices.setdefault(details, []).append(device)
        for details, where in devices.items():
            paragraphs.setdefault((details, ", ".join(where)), []).append(name)
    for (details, listed), (first, *others) in paragraphs.items():
        yield f"\n{first}{f' and {len(others)} more' * bool(others)}, on {listed}:"
        yield textwrap.indent("\n".join(details), "    ")
