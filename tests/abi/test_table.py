import hashlib
import re
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

import kernelabi as ka
from kernelabi.abi.tables import table
from kernelabi.nvidia.assemble import assemble

SOURCE = """
struct Pair { int count; float scale; };
__constant__ Pair defaults = {2, 0.5f};
extern "C" __global__ void apply(float* out, Pair pair, int offset) {
    out[threadIdx.x] = pair.count * pair.scale + offset + defaults.count;
}
extern "C" __global__ void clear(float* out) { out[threadIdx.x] = 0; }
"""
TABLE = re.compile(r"^.*__kernelabi_table_apply\[\d+\] = \{(.*)\};\n", re.MULTILINE)
CANARY = re.compile(r"^\s*// kernelabi-canary-.*\n", re.MULTILINE)
SAMPLE = Path(__file__).with_name("table_v1.ptx")


@pytest.fixture(scope="module")
def ptx():
    return ka.Module.from_cuda(SOURCE, arch="sm_80").ptx


def table_of(ptx):
    return bytes(map(int, TABLE.search(ptx)[1].split(",")))


def with_table(ptx, contents):
    numbers = ", ".join(map(str, contents))
    line = f".global .align 1 .b8 __kernelabi_table_apply[{len(contents)}] = {{{numbers}}};\n"
    return TABLE.sub(line, ptx)


def resealed(ptx, old, new):
    body = table_of(ptx)[:-32].replace(old, new)
    return with_table(ptx, body + hashlib.sha256(body).digest())


def without_tables(ptx):
    return CANARY.sub("", re.sub(r"^.*__kernelabi_.*\n", "", ptx, flags=re.MULTILINE))


def run(module):
    out = np.zeros(4, np.float32)
    module["apply"][1, 4](out, np.array((3, 2.0), "i4, f4")[()], 10)
    return out.tolist()


def test_every_flipped_byte_is_noticed(ptx):
    contents = table_of(ptx)
    assert run(ka.Module.from_ptx(with_table(ptx, contents))) == [18] * 4
    for position in range(len(contents)):
        damaged = bytearray(contents)
        damaged[position] ^= 1 << position % 8
        with pytest.raises(ka.TableError, match="checksum"):
            ka.Module.from_ptx(with_table(ptx, damaged))


def test_a_table_from_another_build_of_the_same_signature(ptx):
    other = ka.Module.from_cuda(SOURCE.replace("+ offset", "- offset"), arch="sm_80").ptx
    with pytest.raises(ka.TableError, match="another build"):
        ka.Module.from_ptx(with_table(ptx, table_of(other)))


@pytest.mark.parametrize(
    ("pattern", "replacement", "mention"),
    [
        (r"// kernelabi-canary-start \w+", "", "missing"),
        (r"// kernelabi-canary-end \w+", "", "missing"),
        (r"// kernelabi-canary-.*\n.*", "", "missing"),
        (r"(canary-end )\w", r"\1x", "canaries"),
        (TABLE, "", "table is gone"),
        (r"\.entry apply", ".entry renamed", "no such kernel"),
        (r"\.param \.[ub]32 apply_param_2", ".param .u64 apply_param_2", r"`\.param` list"),
        (r"\.param \.[ub]32 apply_param_2", ".param .f32 apply_param_2", r"`\.param` list"),
        (r"\.align 4 (\.b8 apply_param_1)", r".align 8 \1", r"`\.param` list"),
        (r",\s*\.param \.[ub]32 apply_param_2", "", r"`\.param` list"),
        (r"defaults\[8\]", "defaults[12]", "variable `defaults`"),
    ],
)
@pytest.mark.parametrize("allow_unverified", [False, True])
def test_an_edit_is_noticed(ptx, pattern, replacement, mention, allow_unverified):
    edited, count = re.subn(pattern, replacement, ptx, count=1)
    assert count == 1
    with pytest.raises(ka.TableError, match=mention):
        ka.Module.from_ptx(edited, allow_unverified=allow_unverified)


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        (b"KABI\x01", b"KABI\x04", "Upgrade kernelabi"),
        (b'"RawPointer"', b'"Pointer"', "malformed"),
        (b'"mutable":true', b'"mutable":1', "malformed"),
        (b'"scale"', b'"shift"', "hashes"),
        (b'"limits":', b'"limits"', "malformed"),
    ],
)
def test_a_sound_checksum_over_unsound_contents(ptx, old, new, mention):
    with pytest.raises(ka.TableError, match=mention):
        ka.Module.from_ptx(resealed(ptx, old, new))


@given(st.data())
def test_truncated_ptx_never_gives_the_kernel(ptx, data):
    cut = data.draw(st.integers(0, TABLE.search(ptx).end() - 3))
    with pytest.raises(ka.Error):
        ka.Module.from_ptx(ptx[:cut])["apply"]


def test_foreign_ptx_needs_permission_and_is_checked_for_sizes(ptx):
    foreign = without_tables(ptx)
    with pytest.raises(ka.TableError, match="allow_unverified"):
        ka.Module.from_ptx(foreign)["apply"]
    module = ka.Module.from_ptx(foreign, allow_unverified=True)
    assert run(module) == [18] * 4
    out, pair = np.zeros(4, np.float32), np.zeros((), "i4, f4")[()]
    for wrong in [(out, pair), (out, pair, np.int64(1)), (out, pair, out), (out, pair, 2**32)]:
        with pytest.raises(ka.AbiError):
            module["apply"].check(*wrong)


def test_tables_and_canaries_change_no_machine_instruction(ptx):
    def machine_code(text):
        cubin = ELFFile(BytesIO(assemble(text, "sm_80").cubin))
        return cubin.get_section_by_name(".text.apply").data()

    assert machine_code(ptx) == machine_code(without_tables(ptx))


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_save_and_load_round_trip(ptx, tmp_path, saved):
    path = tmp_path / "noyaux générés.ptx"
    path.write_bytes(saved(ptx).encode())
    module = ka.Module.load(path)
    assert run(module) == [18] * 4
    assert module.dtype("Pair").names == ("count", "scale")
    module.save(path)
    assert path.read_bytes() == ptx.encode()


def test_the_same_source_gives_the_same_bytes_in_another_process(ptx, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELABI_CACHE_DIR", str(tmp_path))
    script = f"import kernelabi; print(kernelabi.Module.from_cuda({SOURCE!r}, arch='sm_80').ptx)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == ptx + "\n"


def test_ptx_stored_by_format_version_1_opens():
    assert table.VERSION == 3, "keep this sample opening, and store one of the new version"
    module = ka.Module.load(SAMPLE)
    assert str(module["apply"].signature) == "apply(out: float*, pair: Pair, offset: int)"
    assert module.globals["defaults"].get().tolist() == (2, 0.5)
    assert run(module) == [18] * 4
