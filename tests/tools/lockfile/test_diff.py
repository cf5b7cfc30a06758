import pytest

OLD = """\
enum Mode { off, on };
struct Inner { int a, b; };
struct Body { double mass; float x, y; Inner* inner; Mode mode; };
__constant__ float gain;
extern "C" __global__ void __launch_bounds__(128) k(Body* body, const int* ids, long n) {}
"""


@pytest.mark.parametrize(
    ("old", "new", "words", "breaks"),
    [
        ("double mass", "long mass", "`mass` was float64 and is now int64", True),
        ("x, y", "y, x", "`y` moved from offset 12 to offset 8", True),
        ("x, y", "x, z", "`y` is now called `z`", False),
        ("mode; }", "mode; int extra; }", "`extra` (int32 at offset 28) is new", True),
        (" Mode mode;", " int _pad;", "`mode` is now called `_pad`", False),
        ("struct Body", "struct alignas(32) Body", "its alignment was 8 and is now 32", True),
        ("int a, b", "int a; float b", "struct `Inner`: `b` was int32 and is now float32", True),
        ("off, on", "off, on, idle", "`idle` is new", False),
        ("off, on", "off, idle, on", "`on` was 1 and is now 2", True),
        ("const int* ids", "int* ids", "`ids` was const int32* and is now int32*", True),
        ("Body* body", "const Body* body", "`body` was Body* and is now const Body*", False),
        ("const int* ids", "const void* ids", "is now const void*", False),
        ("long n", "long n, int m", "`m` (int32) is new", True),
        ("ids, long n", "n, long ids", "`n` moved from position 3 to 2", True),
        ("(128)", "(64)", "max-threads was 128 and is now 64", True),
        ("(128)", "(256)", "max-threads was 128 and is now 256", False),
        ("float gain", "double gain", "variable `gain`: it was float32 and is now float64", True),
        (" k(", " kernel(", "kernel `k`: it is gone", True),
        ("gain;", "gain; __global__ void more() {}", "kernel `more`: it is new", False),
        ("long n", "long long n", "Nothing changed", False),
        ("Body", "Thing", "Nothing changed", False),
    ],
)
def test_what_changed_and_whether_callers_break(folder, old, new, words, breaks):
    folder["old.cu"], folder["new.cu"] = OLD, OLD.replace(old, new)
    assert words in folder.run("diff old.cu new.cu", status=breaks)


def test_either_side_may_be_ptx_a_lockfile_or_a_folder(project):
    project["src/other.cu"] = "__global__ void other() {}"
    project.run("build src/step.cu -o old.ptx")
    project.run("lock -o old.lock")
    project.run("lock")
    for name in ("step.cu", "other.cu"):
        project[f"before/{name}"] = project[f"src/{name}"]
    sides = ["old.ptx src/step.cu", "old.lock src/step.cu", "old.lock src", "before src"]
    sides.append("old.lock kernelabi.lock")
    assert {project.run(f"diff {each}") for each in sides} == {"Nothing changed.\n"}

    project.edit("src/step.cu", "float dt", "double dt")
    project.run("lock")
    for each in sides:
        assert "kernel `step`: `dt` was float32" in project.run(f"diff {each}", status=1)


def test_a_type_that_many_kernels_use_is_told_once(project):
    project["src/step.cu"] += "__global__ void copy(Particle p) {}"
    project.run("lock")
    project.edit("include/particle.h", "int id", "unsigned id")
    report = project.run("diff kernelabi.lock src/step.cu", status=1)
    assert report.count("`id` was") == 1
    assert "used by `copy`, `step`" in report


def test_ptx_without_tables_cannot_be_compared(folder):
    folder["a.ptx"] = ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() { ret; }"
    assert "no layout table" in folder.run("diff a.ptx a.ptx", status=2)


@pytest.mark.parametrize(
    ("old", "new", "words", "breaks"),
    [
        ("ka.index(2)", "ka.index(3)", "index-ndim was 2 and is now 3", True),
        ("ka.index(2)", "ka.global_id()", "index-ndim was 2 and is now not set", True),
        ("ka.syncthreads()", "ka.grid_sync()", "it now needs a cooperative launch", True),
        ("ka.grid_sync()", "ka.syncthreads()", "it no longer needs a cooperative launch", False),
    ],
)
def test_a_body_can_change_how_its_kernel_is_launched(folder, old, new, words, breaks):
    source = "import kernelabi as ka\n@ka.kernel\ndef k() -> None:\n    {}\n".format
    folder["old.py"], folder["new.py"] = source(old), source(new)
    folder.run("lock old.py -o old.lock")
    assert words in folder.run("diff old.lock new.py", status=breaks)


def test_a_slice_is_written_as_it_is_declared(folder):
    kernel = "import kernelabi as ka\n@ka.kernel\ndef k({}) -> None:\n    pass\n"
    folder["old.py"] = kernel.format("x: ka.Slice[ka.f32]")
    folder["new.py"] = kernel.format("x: ka.MutSlice[ka.f64], y: ka.MutSlice2D[ka.f64]")
    found = folder.run("diff old.py new.py", status=1)
    assert "`y` (MutSlice2D[float64]) is new" in found
    assert "`x` was Slice[float32] and is now MutSlice[float64]" in found
