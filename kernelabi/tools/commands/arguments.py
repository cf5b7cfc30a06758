"""The options that describe a project, and the error handling, which the commands share."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kernelabi import findings
from kernelabi.amd import targets as amd
from kernelabi.errors import Error
from kernelabi.findings import LEVELS
from kernelabi.nvidia import targets
from kernelabi.project import settings
from kernelabi.tools.reports import rendering
from typelayout import LayoutError

if TYPE_CHECKING:
    from kernelabi.project.files import Project

Command = Callable[..., int | None]

PATH = click.Path(path_type=Path, resolve_path=True, readable=False)

output_option = click.option(
    "-o", "--output", "file", type=click.Path(path_type=Path), help="Write to this file."
)
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Files to compile at once."
)


def format_option(*formats: str) -> Callable[[Command], Command]:
    return click.option("--format", type=click.Choice(formats), default="text")


def _repeated(*names: str, metavar: str, help: str, **more: Any) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, help=help, **more)


_ARCH_HELP = (
    f"Such as sm_90 or gfx90a. The default is {targets.DEFAULT}, and {amd.DEFAULT} for HIP C++."
)
_COMPILING = (
    _repeated(
        "-I", "--include-dir", "includes", metavar="DIR", type=PATH, help="Look for headers here."
    ),
    _repeated("-D", "--define", "defines", metavar="NAME=VALUE", help="Define a macro."),
    _repeated("-X", "options", metavar="FLAG", help="Pass this to the compiler."),
    _repeated("--arch", metavar="GPU", help=_ARCH_HELP),
    _repeated("--kernel", "kernels", metavar="NAME<T>", help="Instantiate this kernel template."),
    click.option("-p", "--compile-commands", type=PATH, help="Use a compile_commands.json."),
    click.option("--config", type=PATH, help="The pyproject.toml to read."),
)


def lint_options(command: Command) -> Command:
    """Adds --deny, --warn and --allow, which `on_project` puts into the `Project`."""
    effects = {"deny": "Fail on", "warn": "Warn of", "allow": "Say nothing of"}
    for level, effect in effects.items():
        command = _repeated(f"--{level}", metavar="LINT", help=f"{effect} this lint.")(command)
    return command


def on_project(command: Command) -> Command:
    """Adds the compile options, and passes `command` a `Project` made of them and `paths`.

    The command's return value becomes the exit status.
    """

    @functools.wraps(command)
    def run(**given: Any) -> None:
        with reporting_failures(given.get("format")):
            project = _project(given)
            inputs = [Path(name).resolve() for name in project.named]
            if given.get("file") and given["file"].resolve() in inputs:
                raise findings.Failure("The output would replace the input.", given["file"])
            raise SystemExit(command(project, **given) or 0)

    decorated: Command = run
    for option in reversed(_COMPILING):
        decorated = option(decorated)
    return decorated


@contextlib.contextmanager
def reporting_failures(format: str | None) -> Iterator[None]:
    """Turns an error that stops a command into a short message and exit status 2."""
    try:
        yield
    except BrokenPipeError:
        raise  # click exits quietly.
    except (Error, OSError, LayoutError) as error:
        failures = [findings.from_error(error)]
        if format in ("json", "github", "sarif"):
            rendering.report(failures, "", format, None)
        else:
            click.echo(rendering.as_text(failures, ""), nl=False, err=True)
        raise SystemExit(2) from None
    except Exception:  # This is a bug of ours. Python's own status 1 would look like a mismatch.
        sys.excepthook(*sys.exc_info())
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def pairs(types: Sequence[str]) -> tuple[settings.Pair, ...]:
    """Parses each NAME=FILE:NAME. A bare NAME gives a pair without a host type."""
    halves = (text.partition("=") for text in types)
    return tuple(settings.Pair(name.strip(), host, Path.cwd()) for name, _, host in halves)


def _project(given: dict[str, Any]) -> Project:
    """Removes the project's options from `given`, and merges them with the settings."""
    from kernelabi.project.files import Project

    paths, config = given.pop("paths"), given.pop("config")
    base = settings.load(config)
    if given.get("locked") is False and len(paths) == 1 and base == settings.Settings(Path.cwd()):
        # A folder that is checked from outside has its own settings.
        inner = settings.load(config, Path(paths[0]).resolve()) if Path(paths[0]).is_dir() else base
        base = base if given["lockfile"] or inner == settings.Settings(inner.root) else inner
    merged = dataclasses.replace(
        base,
        include_dirs=(*given.pop("includes"), *base.include_dirs),
        defines=(*base.defines, *given.pop("defines")),
        options=(*base.options, *given.pop("options")),
        architectures=given.pop("arch") or base.architectures,
        compile_commands=given.pop("compile_commands") or base.compile_commands,
        lockfile=given.pop("lockfile", None) or base.lockfile,
        types=tuple(dataclasses.replace(pair, optional=bool(paths)) for pair in base.types),
    )
    asked = {lint: level for level in LEVELS for lint in given.pop(level, ())}
    try:
        lints = settings.lint_levels(asked)
    except ValueError as error:
        raise findings.Failure(str(error)) from None
    named = (paths,) if isinstance(paths, str) else paths
    return Project(merged, named, given.pop("kernels"), lints)
