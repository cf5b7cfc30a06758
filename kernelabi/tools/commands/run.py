"""`run` starts a program as `python` would, but under the guard, and reports when it ends."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import gc
import importlib.machinery
import os
import pkgutil
import runpy
import sys
import threading
import traceback
import types
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn, TextIO

from kernelabi.errors import Error
from kernelabi.findings import Failure, Finding, shown
from kernelabi.guard import activation, children, patching
from kernelabi.guard.session import GuardOptions, Session
from kernelabi.tools.reports import rendering

_INTERRUPTED = 130
_PYTHONS_GC_THRESHOLD = 2000 if sys.version_info >= (3, 13) else 700
_MACHINERY = (__file__, "<frozen runpy>", runpy.__file__)
_GUARD = str(Path(activation.__file__).parent) + os.sep


def run(
    command: Sequence[str], is_module: bool, options: GuardOptions, format: str, file: Path | None
) -> int:
    """Returns the program's exit status if it failed, and otherwise that of the findings."""
    if is_module and command[0] == "pytest":
        _become_pytest(command[1:], options, format, file)
    if not is_module and not Path(command[0]).exists():
        raise Failure(
            "There is no such script. Write `kernelabi run script.py` or `kernelabi run -m module` "
            "where you would write `python`.",
            command[0],
        )
    file = file and file.absolute()
    if file and not is_module and file.resolve() == Path(command[0]).resolve():
        raise Failure("The output would replace the input.", file)
    process, folder, output, errors = os.getpid(), Path.cwd(), sys.stdout, sys.stderr

    def conclude(status: int) -> int:
        if os.getpid() != process:  # A forked child leaves the report to its parent.
            return status
        children.current().collect()
        with contextlib.suppress(AttributeError, OSError, ValueError):  # It may have been closed.
            sys.stdout.flush()
        os.chdir(folder)
        with contextlib.redirect_stdout(errors):  # Standard output belongs to the program.
            found = report(session, format, file, output)
        return status or found

    def announce(finding: Finding) -> None:
        """Reports a wrong call at once, since it may crash the program before the report."""
        if finding.severity == "error" and finding.rule != "device-fault":
            place = f"line {finding.line} of {shown(finding.file or '')}"
            print(f"kernelabi: A wrong call goes ahead at {place}.", file=errors, flush=True)

    if options.sanitize:
        activation.sanitize_own_launches()
    exit_at_once = os._exit
    with (
        activation.guarding(options) as session,
        patching.replaced(os, "_exit", lambda status: exit_at_once(conclude(status))),
    ):
        session.listener = announce if options.keep_going else None
        return conclude(_run_to_its_end(command, is_module, session))


def report(session: Session, format: str, file: Path | None, data: TextIO | None = None) -> int:
    """Writes the findings as text, and in another `format` to `file` or else to `data`."""
    findings, summary = session.conclusions(), f"kernelabi: {session.summary()}"
    if format != "text" and file is None:
        with contextlib.redirect_stdout(data or sys.stdout):
            rendering.report(findings, summary, format, None)
        format = "text"
    try:
        return rendering.report(findings, summary, format, file)
    except Failure:  # The file cannot be written, so print the findings rather than lose them.
        rendering.report(findings, summary, "text", None)
        raise


def _become_pytest(
    arguments: Sequence[str], options: GuardOptions, format: str, file: Path | None
) -> NoReturn:
    """Starts a new interpreter, because pytest warns of a plugin imported before it."""
    flags = ["-p", "kernelabi", "--kernelabi", f"--kernelabi-format={format}"]
    flags += ["--kernelabi-keep-going"] * options.keep_going
    flags += ["--kernelabi-sanitize"] * options.sanitize
    flags += [f"--kernelabi-output={file}"] * bool(file)
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *flags, *arguments])


def _run_to_its_end(command: Sequence[str], is_module: bool, session: Session) -> int:
    gc.set_threshold(_PYTHONS_GC_THRESHOLD)
    atexit.unregister(gc.freeze)
    status = 0
    try:
        _start(command, is_module)
    except SystemExit as request:
        if isinstance(request.code, int | None):
            status = request.code or 0
        else:
            print(request.code, file=sys.stderr)
            status = 1
    except BaseException as error:
        _show(error, session)
        status = _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    # The interpreter would do these next, and both may still launch kernels.
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    return status


def _start(command: Sequence[str], is_module: bool) -> None:
    """Runs the program. `runpy`'s public functions would drop `__main__` before its threads end."""
    target, *arguments = command
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    if sys.version_info < (3, 14):
        vars(main).update(__annotations__={})
    sys.argv[:] = ["-m" if is_module else target, *arguments]
    path = Path(target).absolute()
    is_script = not is_module and pkgutil.get_importer(str(path)) is None
    if not sys.flags.safe_path:
        sys.path[0] = str(path.resolve().parent if is_script else Path.cwd())
    if is_script:
        loader = importlib.machinery.SourceFileLoader("__main__", str(path))
        vars(main).update(__file__=str(path), __cached__=None, __loader__=loader)
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(main))
        return
    if not is_module:  # a folder or a zip file
        sys.path[: not sys.flags.safe_path] = [str(path)]
    runpy._run_module_as_main(target if is_module else "__main__", is_module)  # type: ignore[attr-defined]


def _show(error: BaseException, session: Session) -> None:
    """Prints an uncaught error. If it is a finding, the details are left to the report."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename in _MACHINERY:
        frames = frames.tb_next
    is_reported = isinstance(error, Error) and str(error) in (
        finding.message for finding in session.findings
    )
    if not is_reported or sys.excepthook is not sys.__excepthook__:
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return
    stack = [frame for frame in traceback.extract_tb(frames) if _GUARD not in frame.filename]
    headline = str(error).partition("\n")[0]
    lines = ["Traceback (most recent call last):\n", *traceback.format_list(stack)]
    print(*lines, f"kernelabi.{type(error).__name__}: {headline}\n", sep="", file=sys.stderr)
