"""The JSON and the hash, both of which users store."""

import ctypes
import dataclasses
import json
from pathlib import Path

import pytest

import typelayout
from tests.typelayout.test_readers import linked_list, struct
from typelayout import LayoutError, dumps, hash_type_graph, loads, of

SAMPLE = Path(__file__).with_name("layout_v1.json").read_text()


def test_the_sample_of_version_1_opens_whole_and_keeps_its_hash():
    layout = loads(SAMPLE)
    assert json.loads(dumps(layout)) == json.loads(SAMPLE)
    assert layout.fields[-1].layout.target is layout
    assert hash_type_graph(layout) == 0x5A0500737F1657FD
    assert hash_type_graph(layout, seed=1) == 0xB3E23E2E2BF1A48F


def test_json_as_windows_saves_it():
    saved = "\ufeff" + SAMPLE.replace("\n", "\r\n")
    assert loads(saved) == loads(saved.encode()) == loads(SAMPLE)


def test_an_unrolled_cycle_is_the_same_layout():
    node = linked_list()
    unrolled = struct(("value", ctypes.c_int32), ("next", ctypes.POINTER(node)))
    assert hash_type_graph(of(unrolled)) == hash_type_graph(of(node))
    assert dataclasses.replace(of(unrolled), name="Node") == of(node)


def test_the_hash_leaves_out_type_names_and_alignment_but_not_field_names():
    layout = of("i4, f4")
    assert hash_type_graph(dataclasses.replace(layout, name="P", align=8)) == hash_type_graph(
        layout
    )
    assert hash_type_graph(of([("a", "i4"), ("f1", "f4")])) != hash_type_graph(layout)
    pointers = (typelayout.Pointer(layout, const) for const in (False, True))
    assert len(set(map(hash_type_graph, pointers))) == 2


def test_each_truncation_is_a_clear_error():
    for length in range(0, len(SAMPLE.rstrip()), 7):
        with pytest.raises(LayoutError, match="not a valid layout"):
            loads(SAMPLE[:length])


def document(*nodes, version=1):
    return json.dumps({"format": "typelayout", "version": version, "nodes": nodes})


INT = {"kind": "int", "size": 4, "align": 4, "byte_order": "little", "name": ""}


def record(**field):
    fields = [{"name": "a", "offset": 0, "type": 1} | field]
    return {"kind": "struct", "size": 4, "align": 4, "name": "", "fields": fields}


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        (document(INT, version=3), "Upgrade"),
        (document(INT, version=0), "Write it again"),
        (document(), "no nodes"),
        (document(INT | {"size": 3}), "3 bytes"),
        (document(INT | {"align": 3}), "power of two"),
        (document(INT | {"size": True}), '"size"'),
        (document(INT | {"name": "\ud800"}), "surrogates"),
        (document(record(type=0)), "contains itself"),
        (document(record(type=2), INT), '"type"'),
        (document(record(offset=1), INT), '"offset"'),
        (document({"kind": "pointer", "target": 0, "const": False}), "levels deep"),
        (document({"kind": "array", "element": 1, "length": 2**62}, INT), '"length"'),
        (document({"kind": "bits", "base": 1, "shift": 8, "width": 3}, INT), '"shift"'),
        ("[" * 100_000, "not a valid layout"),
        (b"\xff\xfe\x00", "not a valid layout"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_nonsense_is_a_clear_error(text, mention):
    with pytest.raises(LayoutError, match=mention):
        loads(text)
