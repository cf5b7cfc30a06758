"""Runs a pytest session under the guard, and ends it with the guard's report.

Under pytest-xdist each worker has a guard of its own, and hands its results to the controller.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from kernelabi.errors import UnsupportedError
from kernelabi.findings import Failure, Finding, from_error
from kernelabi.guard import activation, children
from kernelabi.guard.session import GuardOptions
from kernelabi.tools.commands import run
from kernelabi.tools.reports import rendering

_MOST_CAUSES = 8


class Guard:
    def __init__(self, config: pytest.Config) -> None:
        given = config.known_args_namespace
        self._format: str = given.kernelabi_format or "text"
        self._file = Path(given.kernelabi_output).absolute() if given.kernelabi_output else None
        options = GuardOptions(given.kernelabi_keep_going, given.kernelabi_sanitize)
        if options.sanitize:
            activation.sanitize_own_launches()
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        try:
            self._session = stack.enter_context(activation.guarding(options))
        except Failure as failure:
            raise pytest.UsageError(rendering.as_text([from_error(failure)], "")) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield  # Only after this does `call` hold the error of a unittest case.
        _skip_if_unsupported(report, call, item.path, (item.location[1] or 0) + 1)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        _skip_if_unsupported(report, getattr(report, "call", None), collector.path, 1)
        return report

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """A worker that crashed has no output."""
        if results := getattr(node, "workeroutput", {}).pop("kernelabi", None):
            verified, findings = results
            self._session.merge(verified, [Finding(*fields) for fields in findings])

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        children.current().collect()
        findings = self._session.findings
        if hasattr(session.config, "workeroutput"):
            results = list(self._session.verified), list(map(dataclasses.astuple, findings))
            session.config.workeroutput["kernelabi"] = results
        elif not session.exitstatus and any(each.severity == "error" for each in findings):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED  # A test caught the error.

    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter, config: pytest.Config
    ) -> None:
        if hasattr(config, "workeroutput") or config.option.collectonly:
            return
        terminalreporter.section("kernelabi")
        terminalreporter.flush()
        try:
            run.report(self._session, self._format, self._file)
        except Failure as failure:
            pytest.exit(rendering.as_text([from_error(failure)], ""), pytest.ExitCode.USAGE_ERROR)


def _skip_if_unsupported(
    report: pytest.TestReport | pytest.CollectReport,
    call: pytest.CallInfo[Any] | None,
    file: Path,
    line: int,
) -> None:
    """Skips a test that failed with `UnsupportedError`, which pytest may have wrapped."""
    error = call.excinfo.value if call and call.excinfo and report.failed else None
    for _ in range(_MOST_CAUSES):
        if isinstance(error, UnsupportedError):
            report.outcome, report.longrepr = "skipped", (str(file), line, f"Skipped: {error}")
            return
        error = error and error.__cause__
