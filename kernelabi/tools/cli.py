"""Defines the commands. Each imports its code only when it runs, so a cached check starts fast."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernelabi.findings import Failure, Finding, from_error
from kernelabi.project import levels
from kernelabi.tools.commands import arguments
from kernelabi.tools.commands.arguments import (
    PATH,
    format_option,
    jobs_option,
    lint_options,
    on_project,
    output_option,
)
from kernelabi.tools.reports import output, rendering

if TYPE_CHECKING:
    from kernelabi.project.files import Project


@click.group(
    "kernelabi",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0, all is well; 1, a mismatch or a denied lint; 2, the job was not done.",
)
@click.version_option(package_name="kernelabi", message="%(package)s %(version)s")
def main() -> None:
    """Checks Python's idea of a CUDA or HIP kernel's parameters against the device compiler's."""


@main.command(epilog=f"The lints are {', '.join(levels.DEFAULTS)}.")
@click.argument("paths", nargs=-1)
@click.option(
    "--type", "types", multiple=True, metavar="NAME=FILE:NAME", help="A C++ type and its host type."
)
@click.option("--locked", is_flag=True, help="Also fail on any departure from the lockfile.")
@click.option("--lockfile", type=PATH, help="As --locked, with this in place of kernelabi.lock.")
@click.option("--strict", is_flag=True, help="Fail if anything that is found is not compared.")
@lint_options
@format_option(*rendering.WRITERS)
@output_option
@jobs_option
@on_project
def check(
    project: Project,
    types: Sequence[str],
    locked: bool,
    strict: bool,
    format: str,
    file: Path | None,
    jobs: int | None,
) -> int:
    """Check Python against the native code that it calls.

    PATHS are files, folders or modules. Without any, [tool.kernelabi] in pyproject.toml lists them,
    or else the working folder is searched. Only modules that use kernelabi are imported.
    """
    from kernelabi.tools.commands.check import run

    pairs = arguments.pairs(types)
    if lone := [pair.device for pair in pairs if not pair.host]:
        raise Failure(f"--type needs a host type too: --type {lone[0]}=host.py:NAME")
    merged = dataclasses.replace(project.settings, types=pairs or project.settings.types)
    project = dataclasses.replace(project, settings=merged)
    locked = locked or click.get_current_context().params["lockfile"] is not None
    return rendering.report(*run(project, locked, jobs, strict), format, file)


@main.command()
@click.argument(
    "folder", default=".", type=click.Path(True, False, path_type=Path, resolve_path=True)
)
@jobs_option
def init(folder: Path, jobs: int | None) -> None:
    """Write what `check` finds into pyproject.toml."""
    from kernelabi.tools.commands.init import run

    with arguments.reporting_failures(None):
        output.write(run(folder, jobs), None)


@main.command()
@click.argument("paths", nargs=-1)
@click.option("-o", "--lockfile", type=PATH, help="In place of kernelabi.lock.")
@jobs_option
@on_project
def lock(project: Project, jobs: int | None) -> int:
    """Write every signature to kernelabi.lock."""
    from kernelabi.tools.commands import locking

    return rendering.report(*locking.lock(project, jobs), "text", None)


@main.command()
@click.argument("paths", nargs=2, metavar="OLD NEW")
@format_option(*rendering.WRITERS)
@output_option
@on_project
def diff(project: Project, format: str, file: Path | None) -> int:
    """Say what changed, and whether old callers break.

    OLD and NEW are C++, PTX, Python or .lock files, binaries, or folders. A source is compiled for
    the first --arch of each vendor.
    """
    from kernelabi.tools.commands import locking

    return rendering.report(*locking.diff(project), format, file)


@main.command()
@click.argument("paths", metavar="FILE")
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="NAME[=FILE:NAME]",
    help="Show only this type, beside its host type if one is named.",
)
@format_option("text", "json", "html")
@output_option
@on_project
def inspect(project: Project, types: Sequence[str], format: str, file: Path | None) -> None:
    """Show kernels and their costs, a library's functions, and layouts."""
    from kernelabi.tools.analysis import file_analysis
    from kernelabi.tools.commands import inspection

    report = inspection.describe(
        project, file_analysis.only_request(project), arguments.pairs(types)
    )
    views = {"text": inspection.as_text, "json": inspection.as_json, "html": inspection.as_html}
    output.write(views[format](report), file)


@main.command()
@click.argument("paths", metavar="FILE")
@output_option
@lint_options
@on_project
def build(project: Project, file: Path | None) -> int:
    """Compile C++ or Python to PTX with its tables, or to a .cubin, a .fatbin or a .hsaco.

    Module.load opens the result, and launches it without the sources. A .fatbin takes several
    --arch of NVIDIA's, and a .hsaco several of AMD's. A denied lint stops it.
    """
    from kernelabi.tools.commands.build import build

    return build(project, file)


@main.command()
@click.argument("paths", metavar="FILE")
@output_option
@on_project
def bindings(project: Project, file: Path | None) -> None:
    """Write a typed Python module for C++, PTX or a GPU's binary.

    It has a class for each type and a bind for each kernel, and importing it verifies it.
    """
    from kernelabi.tools.analysis import file_analysis
    from kernelabi.tools.bindings import generate

    text, omissions = generate(
        file_analysis.only_request(project), file.parent if file else Path.cwd()
    )
    output.write(text, file)
    warnings = [
        Finding("warning", "undescribed", each, str(project.files[0])) for each in omissions
    ]
    click.echo(rendering.as_text(warnings, ""), nl=False, err=True)


@main.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as for `python -m`.")
@click.option("--keep-going", is_flag=True, help="Record a wrong call, and let it go ahead.")
@click.option("--sanitize", is_flag=True, help="Run kernels under the CPU device's sanitizer.")
@format_option(*rendering.WRITERS)
@output_option
@click.argument("command", nargs=-1, required=True, metavar="PROGRAM [ITS ARGUMENTS]...")
def run(
    command: Sequence[str], is_module: bool, format: str, file: Path | None, **options: bool
) -> None:
    """Run a Python program, and verify its calls into native code.

    These are launches through CuPy, PyCUDA and cuda.core, and calls through ctypes. Without a GPU,
    kernels run on the CPU device.
    """
    from kernelabi.guard.session import GuardOptions
    from kernelabi.tools.commands.run import run

    try:
        raise SystemExit(run(command, is_module, GuardOptions(**options), format, file))
    except Failure as error:
        click.echo(rendering.as_text([from_error(error)], ""), nl=False, err=True)
        raise SystemExit(2) from None


@main.command()
@click.option("--self-test", is_flag=True, help="Also run kernels of every kind on each device.")
def doctor(self_test: bool) -> None:
    """Say what this machine has, and what to do about the rest."""
    if self_test:
        from kernelabi.tools.selftest import report

        text, passed = report.self_test()
        output.write(text, None)
        raise SystemExit(0 if passed else 1)

    from kernelabi.tools.commands.doctor import diagnose

    text, healthy = diagnose()
    output.write(text, None)
    raise SystemExit(0 if healthy else 2)
