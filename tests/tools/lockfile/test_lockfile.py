import shutil
from pathlib import Path

import pytest

from kernelabi.findings import Failure
from kernelabi.tools.lockfile import changes, document

SAMPLE = Path(__file__).parents[1] / "sample"


def test_version_1_is_what_is_written_and_read(folder):
    shutil.copy(SAMPLE / "kernels.cu", folder.path)
    folder.run("lock kernels.cu")
    assert folder["kernelabi.lock"] == (SAMPLE / "kernels.lock").read_text()
    (table,) = document.read(SAMPLE / "kernels.lock").values()
    assert document.encode(document.decode(table, SAMPLE)) == table


def test_comments_bodies_line_ends_and_the_machine_change_nothing(project, monkeypatch):
    project.run("lock")
    locked = project["kernelabi.lock"]
    assert str(project.path) not in locked

    project.edit("src/step.cu", "particles[threadIdx.x].mass *= dt;", "// café")
    for name in ("src/step.cu", "include/particle.h", "pyproject.toml", "kernelabi.lock"):
        saved = b"\xef\xbb\xbf" + project[name].replace("\n", "\r\n").encode("latin-1")
        project[f"mon projet é/{name}"] = saved
    project["mon projet é/sim/host.py"] = project["sim/host.py"]
    monkeypatch.chdir("mon projet é")
    project.run("check --locked")
    project.run("lock")
    assert Path("kernelabi.lock").read_bytes() == locked.encode()


def test_files_that_come_and_go(project):
    project.run("lock")
    project["src/new.cu"] = "__global__ void k(int n) {}"
    assert "src/new.cu: error[changed]: It is not in" in project.run("check --locked", status=1)
    project.run("check src/step.cu --locked")
    project.run("lock src/new.cu")
    project.run("check --locked")
    (project.path / "src/new.cu").unlink()
    assert "`src/new.cu` is locked, but" in project.run("check --locked", status=1)


def test_a_harmless_change_still_leaves_the_lockfile_out_of_date(project):
    project.run("lock")
    project.edit("src/step.cu", "int n", "int count")
    report = project.run("check --locked", status=1)
    assert "`n` is now called `count`. Old callers still work." in report
    assert "kernelabi lock" in report


def test_a_header_locks_the_types_that_it_defines(project):
    project.run("lock include/particle.h")
    project.edit("include/particle.h", "int id", "short id")
    report = project.run("check include/particle.h --locked", status=1)
    assert "include/particle.h:6: error[changed]: struct `Particle`: `id` was" in report


def test_an_architecture_has_its_own_entry_only_if_it_differs(folder):
    folder["k.cu"] = "__global__ void k(char (*x)[__CUDA_ARCH__ / 100]) {}"
    targets = "--arch sm_80 --arch sm_86 --arch sm_90"
    folder.run(f"lock k.cu {targets}")
    assert list(document.read(Path("kernelabi.lock"))) == ["k.cu", "k.cu @ sm_90"]
    folder.run("check k.cu --locked --arch sm_90")
    folder.run("check k.cu --locked --arch sm_75", status=1)


def test_an_architecture_that_loses_its_last_kernel_is_not_passed(folder):
    folder["k.cu"] = kernel = "__global__ void k(int n) {}"
    check = "check k.cu --locked --arch sm_80 --arch sm_90"
    folder.run("lock k.cu --arch sm_80 --arch sm_90")
    folder["k.cu"] = f"#if __CUDA_ARCH__ < 900\n{kernel}\n#endif"
    # An earlier release wrote this same lockfile for the edited source, so it is no error.
    assert "it holds nothing for sm_90" in folder.run(check)
    folder.run(f"{check} --strict", status=2)
    folder.run("lock k.cu --arch sm_80 --arch sm_90")
    folder.run(f"{check} --strict")
    folder["k.cu"] = kernel
    assert "`k`: it is new" in folder.run(check, status=1)


def test_a_failed_run_leaves_the_lockfile_as_it_was(project):
    project.run("lock")
    before = project["kernelabi.lock"]
    project["src/step.cu"] += "oops"
    assert "was not written" in project.run("lock", status=2)
    assert project["kernelabi.lock"] == before


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", "version = 3", "Upgrade kernelabi"),
        ("version = 1", "", "damaged"),
        ("version = 1", "<<<<<<< HEAD\nversion = 1", "kernelabi.lock:2: error: The lockfile is"),
        ('"*mut Particle"', '"*mut Partcle"', "damaged"),
        ('type = "float4"', 'type = "Particle"', "damaged"),
        ('"*mut Particle"', f'"{"*mut " * 100_000}Particle"', "damaged"),
        ('"*mut Particle"', "[" * 100_000, "damaged"),
        ("size = 32", "size = -1", "damaged"),
        ("size = 32", "size = true", "damaged"),
        ("align = 16", "align = 3", "damaged"),
        ('name = "n"', 'name = "dt"', "Two parameters have one name"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_lockfile(project, old, new, words):
    project.run("lock")
    project.edit("kernelabi.lock", old, new)
    assert words in project.run("check --locked", status=2)
    project.run("lock")
    project.run("check --locked")


def test_bytes_that_are_no_text(tmp_path):
    (tmp_path / "a.lock").write_bytes(b"\xff\xfe\0")
    with pytest.raises(Failure, match="damaged"):
        document.read(tmp_path / "a.lock")


def test_a_huge_opaque_type_is_not_compared_byte_by_byte():
    def holding(size):
        opaque = {"kind": "opaque", "size": size, "align": 1}
        return document.decode({"variables": {"v": "*mut H"}, "types": {"H": opaque}}, SAMPLE)

    assert [change.breaks for change in changes.between(holding(0), holding(1 << 40))] == [True]
