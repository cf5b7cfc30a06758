"""Follows each page that has `console` blocks, as its reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [page for page in sorted(DOCS.glob("*.md")) if "```console" in page.read_text("utf-8")]


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_prints_the_lines_below_it(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("KERNELABI_DEVICE", "cpu")
    for language, text in re.findall(
        r"^```(\w+)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S
    ):
        first, _, rest = text.partition("\n")
        if language == "console":
            command = first.removeprefix("$ ").split()
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert rest in done.stdout, done.stderr
            assert done.returncode == ("error" in rest), done.stderr
        elif named := re.fullmatch(r"(?:#|//) (\w+\.\w+)", first):
            (tmp_path / named[1]).write_text(text, "utf-8")
