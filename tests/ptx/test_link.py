"""Joining PTX as text."""

from kernelabi.ptx import link, parse

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
MAIN = f"{HEADER}.extern .global .u32 p, q;\n"
LIBRARY = f"""{HEADER}.global .u32 a, b;
.visible .func f() {{
\t.reg .u32 %r;
\tld.global.u32 %r, [a];
\tst.global.u32 [b], %r;
\tret;
}}
"""


def test_a_declaration_of_several_names_is_copied_once():
    linked = parse(link.link(MAIN, LIBRARY, ["f"], "$x"))
    assert [item.name for item in linked.items] == ["p", "q", "a$x", "b$x", "f"]
    assert [item.name for item in parse(link.stubbed(MAIN)).items] == ["p", "q"]
