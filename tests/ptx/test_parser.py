from pathlib import Path

import numpy as np
import pytest

from kernelabi import TableError, ptx
from kernelabi.nvidia.assemble import assemble
from kernelabi.ptx.syntax import Address, Group, Name, Reference

TEXT = Path(__file__).with_name("constructs.ptx").read_text()
HEADER = ".version 8.0\n.target sm_80\n"
MODULE = ptx.parse(TEXT)


def test_parameters_have_the_sizes_that_ptxas_gives_them():
    placed = assemble(TEXT, "sm_80").entries["choose"].parameters
    assert [p.size for p in MODULE.entries["choose"].parameters] == [p.size for p in placed]


def test_the_top_level():
    assert (MODULE.version, MODULE.target) == ((8, 0), "sm_80")
    assert MODULE.files == {1: "/home/café/choose.cu"}
    assert list(MODULE.entries) == ["choose"]
    assert MODULE.functions["vprintf"].body is None
    assert MODULE.entries["choose"].directives == {"maxntid": (64, 1, 1)}
    assert MODULE.entries["choose"].comments == ("the first comment",)


def test_initialisers():
    variables = MODULE.variables
    assert np.frombuffer(variables["weights"].data, "f4").tolist() == [1, 0.5, -2, 1000]
    assert np.frombuffer(variables["sizes"].data, "u2").tolist() == [16, 17, 15]
    assert variables["second"].references == (Reference(0, 8, "sizes", 2, generic=True),)


def test_instructions():
    found = {each.mnemonic: each for each in MODULE.entries["choose"].instructions()}
    assert found["ld.param.v2.u32"].operands == (
        Group((Name("%r0"), Name("%r1"))),
        Address("pair", 8),
    )
    assert found["st.global.u32"].operands[0] == Address("%rd0", -4)
    assert found["bra"].guard == Name("%p0", negated=True)
    assert found["call.uni"].location.line == 7


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("", "line 1: it ends"),
        ("__global__ void k() {}", "expected `.version`"),
        (HEADER + ".entry k() {\n ret;", "line 3: this `{` is never closed"),
        (HEADER + ".entry k() {} .entry k() {}", "defined twice"),
        (HEADER + ".global .b8 x[1] = {1, 2};", "room for 1"),
        (HEADER + ".global .b8 x = 1 / 0;", "divided by zero"),
        (HEADER + ".global .b8 x = " + "(" * 100_000, "nest"),
        (HEADER + ".entry k() " + "{" * 100_000, "nest"),
    ],
    ids=lambda value: value[-16:],
)
def test_what_is_not_ptx_gets_its_line_and_cause(text, mention):
    with pytest.raises(TableError, match=mention):
        ptx.parse(text)
