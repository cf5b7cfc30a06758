"""Each checker, and then the compiler and the launch, against the table in docs/typing.md."""

import ast
import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import kernelabi as ka

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
BINDINGS = ROOT / "tests/tools/bindings"
MISTAKES = (PROGRAMS / "mistakes.py").read_text()


def column(heading):
    """The mistakes for which the manual's table says yes, and checks that it lists them all."""
    page = (ROOT / "docs/typing.md").read_text("utf-8")
    table = re.search(r"^\| Mistake .*?\n\n", page, re.M | re.S)[0].strip().splitlines()
    headings, _, *rows = ([cell.strip() for cell in row.split("|")[1:-1]] for row in table)
    assert [row[0] for row in rows] == list(map(ast.get_docstring, mistakes()))
    return {row[0] for row in rows if row[headings.index(heading)] == "yes"}


def mistakes():
    functions = (node for node in ast.parse(MISTAKES).body if isinstance(node, ast.FunctionDef))
    return list(filter(ast.get_docstring, functions))


def marked_lines():
    lines = MISTAKES.splitlines()
    return {
        number: ast.get_docstring(mistake)
        for mistake in mistakes()
        for number in range(mistake.lineno, mistake.end_lineno + 1)
        if lines[number - 1].endswith("# wrong")
    }


def lines_ending(name, *marks):
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    return {number for number, line in lines if line.endswith(marks)}


def mypy(run, files, *options):
    reports = map(json.loads, run("mypy", "--output=json", *options, *files).strip().splitlines())
    return [(r["file"], r["line"], r["message"]) for r in reports if r["severity"] == "error"]


def pyright(run, files):
    report = json.loads(run("pyright", "--outputjson", "--pythonpath", sys.executable, *files))
    assert report["summary"]["filesAnalyzed"] == len(files)
    found = report["generalDiagnostics"]
    return [(Path(d["file"]).name, d["range"]["start"]["line"] + 1, d["message"]) for d in found]


CHECKERS = {
    "mypy, plugin": mypy,
    "mypy": lambda run, files: mypy(run, files, "--config-file=", "--strict"),
    "pyright": pyright,
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_it_finds_what_the_manual_says_and_nothing_that_is_right(checker, run, tmp_path):
    sources = [*PROGRAMS.glob("*.py"), *ROOT.glob("examples/*.py"), BINDINGS / "sample/format_1.py"]
    if checker != "mypy, plugin":
        sources.remove(PROGRAMS / "right_with_plugin.py")
        sources.remove(PROGRAMS / "disguises.py")
    if checker == "mypy":  # to which the examples' casts and generics are among those exceptions
        sources = [source for source in sources if source.parent.name != "examples"]
    for source in sources:
        shutil.copy(source, tmp_path)
    run("kernelabi", "bindings", BINDINGS / "zoo.cu", "-o", "zoo.py")

    errors = CHECKERS[checker](run, [*(source.name for source in sources), "zoo.py"])

    for name in {"disguises.py", "library_mistakes.py"} & {source.name for source in sources}:
        flagged = {line for file, line, _ in errors if file == name}
        wrong = lines_ending(name, "# wrong", "# wrong, by the plugin")
        expected = wrong if checker == "mypy, plugin" else lines_ending(name, "# wrong")
        assert (expected - flagged, flagged - wrong) == (set(), set()), name
        errors = [error for error in errors if error[0] != name]
    marked = marked_lines()
    assert [error for error in errors if error[0] != "mistakes.py" or error[1] not in marked] == []
    assert {marked[line] for _, line, _ in errors} == column(checker)


def test_every_mistake_is_refused_when_it_runs():
    functions = runpy.run_path(PROGRAMS / "mistakes.py")
    refused = {"Compiler": set(), "Launch": set()}
    for mistake in mistakes():
        with pytest.raises(ka.Error) as raised:
            functions[mistake.name]()
        stage = "Compiler" if raised.errisinstance(ka.CompileError) else "Launch"
        refused[stage].add(ast.get_docstring(mistake))
    assert refused == {stage: column(stage) for stage in refused}


def test_every_mistake_with_the_library_is_refused_when_it_stands_alone(tmp_path):
    source = (PROGRAMS / "library_mistakes.py").read_text()
    wrong = lines_ending("library_mistakes.py", "# wrong", "# wrong, by the plugin")
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]

    def is_refused(function, kept):
        lines = enumerate(source.splitlines(), 1)
        path = tmp_path / f"{function}_{kept}.py"
        path.write_text("\n".join("    pass" if n in wrong - {kept} else text for n, text in lines))
        found = runpy.run_path(path)[{"writes": "calls"}.get(function, function)]
        try:
            found.typed_tree if isinstance(found, ka.Kernel) else found()
        except (ka.CompileError, ka.AbiError):
            return True
        return False

    for function in functions:
        if own := wrong & set(range(function.lineno, function.end_lineno + 1)):
            assert {line for line in [None, *own] if is_refused(function.name, line)} == own


@pytest.mark.parametrize(
    "name", ["library.py", "right.py", "right_with_plugin.py", "star_import.py"]
)
def test_the_right_programs_run(name):
    kernels = [x for x in runpy.run_path(PROGRAMS / name).values() if isinstance(x, ka.Kernel)]
    ka.synchronize()
    assert kernels
