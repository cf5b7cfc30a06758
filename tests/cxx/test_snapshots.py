"""Which version of its headers a result is made from."""

import os
import pickle
import re
import subprocess

import pytest

import kernelabi as ka
from kernelabi import cxx, watching
from kernelabi.cxx import reads
from kernelabi.errors import CompileError
from kernelabi.guard import library_modules
from kernelabi.nvidia import nvcc, nvrtc
from tests.cxx.described import file_source
from tests.differential import includes


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def struct(size):
    return f"struct S {{ char bytes[{size}]; }};\n"


def size(root, **how):
    source = file_source(root / "src/k.cu", include_dirs=(str(root / "a"), str(root / "b")), **how)
    return cxx.layout(source, "S").size


def test_a_pasted_name_is_followed_and_cached(tmp_path, compiles, monkeypatch):
    text = "#define TEXT(x) #x\n#define NAME(x) TEXT(deep/x##_t.inc)\n/**/ #include NAME(real)\n"
    write(tmp_path, {"src/k.cu": text, "b/deep/real_t.inc": struct(1)})
    assert size(tmp_path) == 1
    monkeypatch.setattr(reads, "_remembered", {})  # as in another process
    compiles.clear()
    assert (size(tmp_path), compiles) == (1, [])

    header = tmp_path / "b/deep/real_t.inc"
    before = header.stat()
    header.write_text(struct(2))
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert size(tmp_path) == 2
    write(tmp_path, {"a/deep/real_t.inc": struct(3)})
    assert size(tmp_path) == 3
    (tmp_path / "a/deep/real_t.inc").unlink()
    assert size(tmp_path) == 2


def test_a_header_that_shadows_one_of_cudas_is_noticed(tmp_path):
    write(
        tmp_path,
        {"src/k.cu": "#include <float.h>\n#ifndef N\n#define N 1\n#endif\n" + struct("N")},
    )
    assert size(tmp_path) == 1
    write(tmp_path, {"a/cuda/std/cfloat": "#define N 2\n"})
    assert size(tmp_path) == 2


def test_a_nested_header_is_the_one_that_a_build_reads(tmp_path, backend):
    files = {"src/k.cu": "#include <all.h>", "a/all.h": '#include "s.h"'}
    write(tmp_path, files | {"src/s.h": struct(1), "b/s.h": struct(2)})
    assert size(tmp_path, backend=backend) == 2


def test_a_header_beside_its_includer_comes_before_our_stand_in(tmp_path):
    files = {"src/k.cu": "#include <sub/all.h>", "a/sub/all.h": '#include "limits.h"'}
    write(tmp_path, files | {"a/sub/limits.h": struct(5)})
    assert size(tmp_path, backend="nvrtc") == 5


def test_an_edit_that_is_undone_during_the_compile_leaves_no_trace(tmp_path, monkeypatch):
    write(tmp_path, {"src/k.cu": '#include "s.h"', "src/s.h": struct(1)})
    compile_ptx = nvrtc.compile_ptx

    def disturbed(*arguments):
        write(tmp_path, {"src/s.h": struct(2)})
        try:
            return compile_ptx(*arguments)
        finally:
            write(tmp_path, {"src/s.h": struct(1)})

    monkeypatch.setattr(nvrtc, "compile_ptx", disturbed)
    assert size(tmp_path) == 1


def test_a_module_outlives_its_files_and_its_working_folder(tmp_path, monkeypatch):
    text = (
        '#define H "s.h"\n#include H\ntemplate <int N> __global__ void k(S* s) { s->bytes[0] = N; }'
    )
    write(tmp_path, {"work/include/s.h": struct(3)})
    monkeypatch.chdir(tmp_path / "work")
    module = ka.Module.from_cuda(text, options=["-Iinclude"])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "work").rename(tmp_path / "gone")
    write(tmp_path, {"include/s.h": struct(4)})
    module = pickle.loads(pickle.dumps(module))
    assert module.layout("S").size == includes.size_in(module["k<1>"]) == 3
    assert not re.search(r"/kernelabi-\w{8}/", module.ptx)  # where the copies were


def test_a_header_that_cannot_be_restored_is_named(tmp_path, monkeypatch, needs_nvcc):
    write(tmp_path, {"modules/s.h": struct(1)})
    monkeypatch.setenv("CPATH", str(tmp_path / "modules"))
    source = cxx.build(cxx.Source("#include <s.h>", backend="nvcc")).source
    write(tmp_path, {"modules/s.h": struct(2)})
    with pytest.raises(CompileError, match=r"s\.h has changed since the module was loaded"):
        cxx.layout(source, "S")


def test_pycuda_sees_an_edit_to_a_header_that_a_macro_names(tmp_path):
    source = cxx.Source("#include H", options=("-DH=<s.h>",), include_dirs=(str(tmp_path),))
    for length in (1, 2):
        write(tmp_path, {"s.h": struct(length)})
        assert library_modules.current_module(source) is library_modules.current_module(source)
        assert library_modules.current_module(source).layout("S").size == length


def test_without_a_temporary_folder_nvrtc_still_sees_edits(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    write(tmp_path, {"src/k.cu": '#define H "s.h"\n#include H'})
    for length in (1, 2):
        write(tmp_path, {"src/s.h": struct(length)})
        assert size(tmp_path) == length


@pytest.mark.parametrize(
    ("status", "log"),
    [
        (1, b"k.cu:1:1: fatal error: error writing to source.ii: No space left on device"),
        (1, b"gcc: fatal error: Killed signal terminated program cc1plus"),
        (-9, b""),
        (-6, b"cicc: out of memory"),
    ],
)
def test_a_failure_of_the_machine_is_not_the_sources(monkeypatch, status, log):
    monkeypatch.setattr(nvcc, "find", lambda: "nvcc")
    done = subprocess.CompletedProcess([], status, log)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: done)
    with watching.watch() as seen, pytest.raises(CompileError, match="no fault of the source"):
        cxx.layout(cxx.Source("struct S;", backend="nvcc"), "S")
    assert not seen.may_be_cached


@pytest.mark.parametrize(
    ("status", "log"),
    [
        (-11, b""),
        (139, b"Segmentation fault (core dumped)"),
        (11, b"nvcc error   : 'ptxas' died due to signal 11 (Invalid memory reference)"),
        (4, b"gcc: internal compiler error: Aborted signal terminated program cc1plus"),
    ],
)
def test_a_crash_does_not_clear_the_source(monkeypatch, status, log):
    monkeypatch.setattr(nvcc, "find", lambda: "nvcc")
    done = subprocess.CompletedProcess([], status, log)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: done)
    with watching.watch() as seen, pytest.raises(CompileError, match="nvcc crashed on this code"):
        cxx.layout(cxx.Source("struct S;", backend="nvcc"), "S")
    assert not seen.may_be_cached


def test_a_source_may_speak_of_memory():
    with pytest.raises(CompileError) as caught:
        cxx.build(cxx.Source("\n#error out of memory"))
    assert caught.value.line == 2
