import io
import json
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from kernelabi.findings import RULES, Finding
from kernelabi.tools.reports import rendering

TOOLS = Path(__file__).parents[1]
AWKWARD = [
    Finding("error", "changed", "100% {0} [a](b)\n::stop::\x1b[2J", "my dir/a,b: é.cu", 3),
    Finding("warning", "platform-size", "no line", "/elsewhere/a.h"),
    Finding("note", "changed", "no place"),
    Finding("failure", "failure", "gave up", "k.cu", 1),
]


@pytest.fixture
def written(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def write(format):
        assert rendering.report(AWKWARD, "Done.", format, None) == 2
        return capsys.readouterr().out

    return write


def test_json_is_version_1(written):
    assert json.loads(written("json")) == json.loads((TOOLS / "sample/findings.json").read_text())


def test_sarif_has_what_code_scanning_requires(written):
    """SARIF allows no unknown key, so each object is compared whole."""
    log = json.loads(written("sarif"))
    (run,) = log.pop("runs")
    assert log == {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0"}
    rules = [{"id": rule, "shortDescription": {"text": words}} for rule, words in RULES.items()]
    assert run == {
        "tool": {"driver": {"name": "kernelabi", "version": version("kernelabi"), "rules": rules}},
        "invocations": [{"executionSuccessful": False, "exitCode": 2}],
        "results": [
            result(
                "changed",
                "error",
                "100% {{0}} [a\\](b)\n::stop::\x1b[2J",
                "my%20dir/a%2Cb%3A%20%C3%A9.cu",
                3,
            ),
            result("platform-size", "warning", "no line", "file:///elsewhere/a.h", 1),
            result("changed", "note", "no place", ".", 1),
            result("failure", "error", "gave up", "k.cu", 1),
        ],
    }
    assert {each["ruleId"] for each in run["results"]} <= set(RULES)
    assert all(0 < len(words) <= 1024 for words in RULES.values())  # GitHub's limit


def result(rule, level, text, uri, line):
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}
    return {
        "ruleId": rule,
        "level": level,
        "message": {"text": text},
        "locations": [{"physicalLocation": place}],
    }


def test_an_annotation_is_one_line_whatever_it_holds(written):
    assert written("github").split("\n")[:3] == [
        "::error file=my dir/a%2Cb%3A é.cu,line=3,title=changed::"
        "100%25 {0} [a](b)%0A::stop::\x1b[2J",
        "::warning file=/elsewhere/a.h,title=platform-size::no line",
        "::notice title=changed::no place",
    ]


@pytest.mark.parametrize(
    ("repositories", "workspace", "root"),
    [
        (["top"], "", "top"),
        (["top", "top/sim"], "top", "top"),  # a submodule
        (["top"], ".", "top"),  # a checkout into a folder of the workspace
        ([], "top", "top"),
        ([], "", "top/sim"),
    ],
)
def test_github_is_given_paths_from_the_root(
    tmp_path, monkeypatch, capsys, repositories, workspace, root
):
    for name in ("top/sim", *(f"{each}/.git" for each in repositories)):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "top/sim/pyproject.toml").touch()
    monkeypatch.chdir(tmp_path / "top/sim")
    monkeypatch.setenv("GITHUB_WORKSPACE", workspace and str(tmp_path / workspace))
    findings = [Finding("error", "changed", "a", "k.cu", 2), Finding("note", "changed", "no place")]
    folder = Path.cwd().relative_to(tmp_path / root)
    rendering.report(findings, "", "github", None)
    assert f"file={folder / 'k.cu'}," in capsys.readouterr().out
    rendering.report(findings, "", "sarif", None)
    results = json.loads(capsys.readouterr().out)["runs"][0]["results"]
    places = [each["locations"][0]["physicalLocation"]["artifactLocation"] for each in results]
    assert places == [{"uri": str(folder / name)} for name in ("k.cu", "pyproject.toml")]


def test_text_cannot_steer_a_terminal(written):
    assert "\x1b" not in written("text")


def test_output_that_only_takes_ascii(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    rendering.report(AWKWARD, "", "text", None)
    assert rb"\xe9.cu:3" in sys.stdout.buffer.getvalue()


def test_a_fault_of_ours_is_no_verdict(project, monkeypatch):
    monkeypatch.setattr(rendering, "report", lambda *arguments: 1 / 0)
    assert "ZeroDivisionError" in project.run("check", status=2)


def test_a_report_to_a_file_is_also_told_in_text(project):
    project.edit("sim/host.py", '"i4"', '"u4"')
    assert "error[type-mismatch]" in project.run("check --format sarif -o out/abi.sarif", status=1)
    (result,) = json.loads(project["out/abi.sarif"])["runs"][0]["results"]
    assert result["ruleId"] == "type-mismatch"


def test_a_run_that_stops_early_keeps_its_format_and_an_older_report(project):
    project["report.json"] = "older"
    report = project.run("check gone.cu --format json -o report.json", status=2)
    assert json.loads(report)["status"] == 2
    assert project["report.json"] == "older"
