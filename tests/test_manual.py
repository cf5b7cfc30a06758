"""Runs each page's `python` blocks as one program, and holds the pages to what they show."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = ("kernelabi", "typelayout", "tests", "benchmarks", "docs")
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_code_runs_and_prints_the_output_shown(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for output in blocks(page, "output"):
        assert output in done.stdout


def test_the_manual_shows_what_the_demo_prints():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/particles.py"], text=True)
    (shown,) = blocks(DOCS / "getting-started.md", "text")
    assert shown in printed


def test_the_picture_is_current():
    printed = subprocess.check_output([sys.executable, "-X", "utf8", DOCS / "byte_map.py"])
    assert printed == (DOCS / "byte_map.svg").read_bytes()
    ElementTree.fromstring(printed)  # A browser shows nothing of a picture that is not XML.


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in DOCS.glob("*.md")} - {"docs/index.md"}
    assert pages <= set(links(ROOT / "README.md"))


@pytest.mark.parametrize("name", ["architecture.md", "contributing.md"])
def test_the_files_that_a_page_names_exist(name):
    sources = [path.as_posix() for root in SOURCES for path in (ROOT / root).glob("**/*")]
    sources += [f"/{root}" for root in SOURCES]
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (DOCS / name).read_text("utf-8"))
    assert [n for n in named if not any(s.endswith(f"/{n.rstrip('/')}") for s in sources)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, _, section in (link.partition("#") for link in links(page)):
        target = page.parent / file if file else page
        assert target.exists()
        assert not section or section in anchors(target)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    return re.findall(r"\]\((?!https?:)([^)]+)", prose)
