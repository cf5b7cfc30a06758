"""Builds the site as `make docs` does, and reads it as a browser would."""

import re
import subprocess
import sys
from pathlib import Path

from bs4 import BeautifulSoup

ROOT = Path(__file__).parents[2]
# Where the reference has the names that tests/public_interface.txt spells otherwise.
PLACES = {
    "(a Python kernel)": "kernelabi.runtime.modules.python_kernel.PythonKernel",
    "(a timer)": "kernelabi.runtime.timing.Timer",
    "(kernel.signature)": "kernelabi.abi.signature.Signature",
    "(module.globals[name])": "kernelabi.runtime.modules.variables.ModuleVariable",
    "kernelabi.guard": "kernelabi.guard.guard",
}
# A member of these classes is listed once, with the base.
BASES = {
    r"kernelabi\.\S+\.PythonKernel": "kernelabi.Kernel",
    r"typelayout\.(?!Field|Difference)\w+": "typelayout.Layout",
}


def test_the_site_builds_whole_and_needs_no_network(tmp_path):
    """It is one test, so that parallel workers do not each build the site."""
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", ROOT / "docs"]
    done = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    loads = r"""(?:\bsrc=|<link [^>]*href=|url\(|@import )["']?(?:https?:)?//[^"')]*"""
    files = [*tmp_path.glob("*.html"), *tmp_path.rglob("*.css")]
    assert [url for file in files for url in re.findall(loads, file.read_text("utf-8"))] == []

    reference = BeautifulSoup((tmp_path / "api.html").read_text("utf-8"), "html.parser")
    entries = {entry["id"]: entry for entry in reference.select("dl.py > dt[id]")}
    assert [name for name in public_names() if not spellings(name) & entries.keys()] == []
    assert [name for name, entry in entries.items() if not is_described(entry)] == []


def public_names():
    """All but the commands and the operators, which their pages and their classes describe."""
    for line in (ROOT / "tests/public_interface.txt").read_text().splitlines():
        for pinned, place in PLACES.items():
            line = line.replace(pinned, place)
        name = line.partition("(")[0]
        if not name.startswith("$") and not name.endswith("__"):
            yield name


def spellings(name):
    owner, _, member = name.rpartition(".")
    bases = [base for heirs, base in BASES.items() if re.fullmatch(heirs, owner)]
    return {name, *(f"{base}.{member}" for base in bases)}


def is_described(entry):
    """A plain attribute is described by its class."""
    own = entry.find_next_sibling("dd").find("p", recursive=False)
    return own is not None or "attribute" in entry.parent["class"]
