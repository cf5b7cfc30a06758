import shutil
import subprocess

import pytest

from kernelabi.project import walk

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def tree(tmp_path):
    for name in "a.py lib/kept.c lib/made.c src/b.h src/old.h env/pyvenv.cfg env/x.py".split():  # noqa: SIM905
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_text("lib/\n")
    (tmp_path / "src/.gitignore").write_text("old.*\r\n")
    return tmp_path


def names(folder):
    return [file.name for file in walk.files_in(folder)]


def test_an_unpacked_archive_follows_its_gitignore(tree):
    assert names(tree) == ["a.py", "b.h"]


def test_git_ignores_no_file_that_it_tracks_and_runs_nothing_of_the_projects(tree):
    hook = ("config", "core.fsmonitor", "touch ran")
    for command in (("init", "-q"), ("add", "-f", "lib/kept.c"), hook):
        subprocess.run(["git", *command], cwd=tree, check=True)
    assert names(tree) == ["a.py", "kept.c", "b.h"]
    assert names(tree / "src") == ["b.h"]
    assert not (tree / "ran").exists()
