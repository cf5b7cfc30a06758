"""AMD's code objects as modules. Nothing here needs ROCm.

hiprtc 6.3 built both samples: table_v1.hsaco through kernelabi, and debug.hsaco alone, with -g.
"""

import pickle
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zstandard
from elftools.elf.elffile import ELFFile

import kernelabi as ka
from kernelabi.amd import bundle, rocm
from kernelabi.artifact import Artifact
from kernelabi.binaries import files
from kernelabi.nvidia import targets
from kernelabi.target import Target
from kernelabi.tools.analysis import binaries

HERE = Path(__file__).parent
STORED, DEBUG = HERE / "table_v1.hsaco", HERE / "debug.hsaco"
PAIR = np.dtype([("count", "i4"), ("scale", "f4")])
ARGUMENTS = np.zeros(4, np.float32), np.zeros(1, PAIR)[0], 3


def loaded(data, **options):
    return ka.Module(files.read(bytes(data), "k.hsaco"), **options)


def with_metadata(edit):
    """The stored sample, after an edit that keeps the size of its metadata."""
    with STORED.open("rb") as file:
        (note,) = ELFFile(file).get_section_by_name(".note").iter_notes()
    metadata = msgpack.unpackb(old := note["n_descdata"])
    edit(next(kernel for kernel in metadata["amdhsa.kernels"] if kernel[".name"] == "apply"))
    new = msgpack.packb(metadata)
    assert len(new) == len(old)
    return STORED.read_bytes().replace(old, new)


def bundled(*paths):
    return bundle.write([files.load(path, path.name).artifacts[0] for path in paths])


def compressed(data, version, codec):
    packed = (zlib.compress, zstandard.compress)[codec](data)
    sizes = struct.Struct({2: "<IIQ", 3: "<QQQ"}[version])
    header = b"CCOB" + struct.pack("<HH", version, codec)
    return header + sizes.pack(len(header) + sizes.size + len(packed), len(data), 0) + packed


def test_what_an_earlier_release_built_still_opens():
    module, original = ka.Module.load(STORED), ka.Module.load(HERE / "../abi/table_v1.ptx")
    assert module["apply"].signature == original["apply"].signature
    assert module.globals["defaults"].layout == original.globals["defaults"].layout


def test_it_gives_verdicts_without_a_device(tmp_path):
    shutil.copy(STORED, tmp_path / "k é.co")
    apply = pickle.loads(pickle.dumps(ka.Module.load(tmp_path / "k é.co")["apply"]))
    apply.check(*ARGUMENTS)
    with pytest.raises(ka.AbiError, match="scale"):
        apply.check(ARGUMENTS[0], np.zeros(1, [("count", "i4"), ("scale", "i4")])[0], 3)


@pytest.mark.cpu_only
def test_another_vendors_device_refuses_it():
    module = ka.Module.load(STORED)
    with pytest.raises(ka.UnsupportedError, match=r"for gfx942, which the device cpu .*hip:0"):
        module["apply"][1, 1](*ARGUMENTS)
    with pytest.raises(ka.UnsupportedError, match="has no PTX"):
        _ = module.ptx
    assert targets.best("sm_90", files.load(STORED, "k").artifacts) is None


def test_it_is_saved_only_as_a_code_object(tmp_path):
    ka.Module.load(STORED).save(tmp_path / "copy.hsaco")
    assert (tmp_path / "copy.hsaco").read_bytes() == STORED.read_bytes()
    with pytest.raises(ka.UnsupportedError, match=r"copy\.fatbin cannot hold .* for gfx942"):
        ka.Module.load(STORED).save(tmp_path / "copy.fatbin")
    with pytest.raises(ka.UnsupportedError, match=r"k\.hsaco cannot hold .* for sm_80"):
        ka.Module.load(HERE / "table_v1.cubin").save(tmp_path / "k.hsaco")


@pytest.mark.parametrize(
    "edit",
    [
        lambda kernel: kernel[".args"][1].update({".offset": 12}),
        lambda kernel: kernel[".args"][1].update({".size": 4}),
        lambda kernel: kernel[".args"][2].update({".offset": 8}),
        lambda kernel: kernel[".args"][2].update({".offset": 120}),
        lambda kernel: kernel[".args"][2].update({".value_kind": "hidden_x"}),
        lambda kernel: kernel[".args"][0].update({".size": None}),
        lambda kernel: kernel[".args"].reverse(),
        lambda kernel: kernel.update({".name": "other"}),
    ],
)
def test_metadata_that_disagrees_with_the_table_is_refused(edit):
    assert loaded(with_metadata(lambda kernel: None))["apply"]
    with pytest.raises(ka.TableError, match=r"k\.hsaco"):
        loaded(with_metadata(edit))


def test_every_byte_of_a_table_counts():
    data = STORED.read_bytes()
    start = data.index(b'KABI\1\0{"name":"clear"')
    with STORED.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym")
        size = symbols.get_symbol_by_name("__kernelabi_table_clear")[0]["st_size"]
    for at in range(start, start + size, 7):
        with pytest.raises(ka.TableError, match="checksum"):
            loaded(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


def test_damage_is_blamed_on_the_file(tmp_path):
    data, host = STORED.read_bytes(), Path(sys.executable).resolve().read_bytes()
    unlinked, ancient = data[:16] + b"\1" + data[17:], data[:8] + b"\1" + data[9:]
    whole = bundled(STORED)
    cut = (each[:size] for each in (data, whole) for size in (10, 30, 60, len(each) // 2, -8))
    for damaged in (b"", b"text", host, unlinked, ancient, whole * 2, b"CCOB\7\0\0\0", *cut):
        (tmp_path / "k.hsaco").write_bytes(damaged)
        with pytest.raises(ka.TableError, match=r"k\.hsaco"):
            ka.Module.load(tmp_path / "k.hsaco")


def test_code_without_tables_is_checked_by_its_dwarf_if_that_is_allowed():
    with pytest.raises(ka.TableError, match="allow_unverified"):
        ka.Module.load(DEBUG)["farm::water"]
    water = ka.Module.load(DEBUG, allow_unverified=True)["farm::water"]

    def seeds(offset):
        fields = {"names": ["kind", "place"], "formats": ["i2", "4f8"], "offsets": [0, offset]}
        return ka.zeros(2, np.dtype({**fields, "itemsize": offset + 32}))

    water.check(seeds(32), 1.0)
    with pytest.raises(ka.AbiError, match="place"):
        water.check(seeds(16), 1.0)


@pytest.mark.parametrize("packing", [None, (2, 0), (2, 1), (3, 1)])
def test_a_bundle_holds_a_code_object_for_each_target(packing):
    data = bundled(STORED, DEBUG)
    binary = files.read(compressed(data, *packing) if packing else data, "k.hsaco")
    assert binary.artifacts == (
        Artifact("hsaco", Target.named("gfx942"), STORED.read_bytes()),
        Artifact("hsaco", Target.named("gfx90a:xnack-"), DEBUG.read_bytes()),
    )
    ka.Module(binary)["apply"].check(*ARGUMENTS)


LOOKUP = """
import ctypes as c, sys
comgr, data, handle = c.CDLL(sys.argv[1]), sys.stdin.buffer.read(), c.c_uint64()
class Found(c.Structure):
    _fields_ = [("isa", c.c_char_p), ("size", c.c_size_t), ("offset", c.c_uint64)]
found = Found(b"amdgcn-amd-amdhsa--gfx90a:xnack-")
assert not comgr.amd_comgr_create_data(0x10, c.byref(handle))  # the kind for a bundle
assert not comgr.amd_comgr_set_data(handle, c.c_size_t(len(data)), data)
assert not comgr.amd_comgr_lookup_code_object(handle, c.byref(found), c.c_size_t(1))
sys.stdout.buffer.write(data[found.offset :][: found.size])
"""


@pytest.mark.rocm
def test_rocm_finds_its_code_in_our_bundle():
    command = [sys.executable, "-c", LOOKUP, rocm.find_library("amd_comgr")]
    assert subprocess.check_output(command, input=bundled(STORED, DEBUG)) == DEBUG.read_bytes()


def test_a_library_has_a_bundle_for_each_source(tmp_path, needs_gxx):
    parts = bundled(STORED), compressed(bundled(DEBUG), 2, 1)
    (tmp_path / "bundles").write_bytes(b"".join(p + bytes(-len(p) % 4096) for p in parts))
    (tmp_path / "lib.s").write_text('.section .hip_fatbin,"a"\n.incbin "bundles"\n')
    subprocess.run(["g++", "-shared", "lib.s", "-o", "libk.so"], cwd=tmp_path, check=True)
    contents = binaries.read(tmp_path / "libk.so")
    assert {each.name for each in contents.kernels.values()} == {"apply", "clear", "farm::water"}
    assert contents.architectures == {"gfx942", "gfx90a:xnack-"}
