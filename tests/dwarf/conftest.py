import shutil
import subprocess

import pytest

from kernelabi.dwarf.library import Library


@pytest.fixture
def built(tmp_path):
    """Makes a library of the sources, given by file name, with a compiler's command line."""

    def build(command, sources):
        compiler, *options = command.split()
        if not shutil.which(compiler):
            pytest.skip(f"needs {compiler}")
        for name, text in sources.items():
            (tmp_path / name).write_text(text)
        linking = [] if "-c" in options else ["-shared"]
        subprocess.run(
            [compiler, "-w", "-fPIC", *linking, *options, *sources, "-o", "built"],
            cwd=tmp_path,
            check=True,
        )
        return Library(tmp_path / "built")

    return build
