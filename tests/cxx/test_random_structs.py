"""Random nested structs, with compilers as the judges."""

import re
import shutil
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import kernelabi as ka
from kernelabi import cxx
from typelayout import Array, BitField

INTEGERS = {"signed char": 8, "unsigned short": 16, "int": 32, "unsigned long long": 64}
SCALARS = [*INTEGERS, "float", "double", "Colour"]
OPENING = "enum Colour : short { red };\n"


@dataclass
class Record:
    name: str
    text: str
    leaves: list  # a path of member names and indices to each number, with its type
    is_base: bool


@st.composite
def records(draw, overlapping):
    """Definitions that build on each other. Unions and bit-fields only if `overlapping`."""
    made = []
    for index in range(draw(st.integers(3, 8))):
        name = f"S{index}"
        is_union = overlapping and draw(st.integers(0, 5)) == 0
        small = [record for record in made if len(record.leaves) < 20]
        base = None if is_union else draw(st.sampled_from([None, *(r for r in small if r.is_base)]))
        lines, leaves = [], list(base.leaves) if base else []
        for position in range(draw(st.integers(1, 5))):
            line, more = draw(members(f"m{index}_{position}", small, overlapping))
            lines.append(line)
            leaves += more
        if not overlapping and draw(st.booleans()):
            lines.append("protected: char hidden;")  # frees the tail padding for derived structs
        align = draw(st.sampled_from(["", "", "", "alignas(64)"]))
        text = f"{'union' if is_union else 'struct'} {align} {name}"
        text += f"{f' : {base.name}' if base else ''} {{ {' '.join(lines)} }};"
        # CUDA's compilers let a member's alignas beat `#pragma pack`, and gcc does the reverse.
        # NVRTC also packs bit-fields in its own way. And packing a struct into another makes a
        # kernel's writes to it misaligned.
        may_pack = not re.search(r"alignas\(16|: \d", text) and (
            overlapping or text.count("S") == 1
        )
        if (pack := draw(st.sampled_from([0, 0, 0, 1, 2, 4]))) and may_pack:
            text = f"#pragma pack(push, {pack})\n{text}\n#pragma pack(pop)"
        made.append(Record(name, text, leaves, not is_union))
    return made


@st.composite
def members(draw, name, nested, overlapping):
    scalar = draw(st.sampled_from(SCALARS))
    forms = ["scalar", "array", "aligned", *(["nested", "nested"] if nested else [])]
    match draw(st.sampled_from([*forms, *(["bits", "bits", "anonymous"] if overlapping else [])])):
        case "scalar":
            return f"{scalar} {name};", [((name,), scalar)]
        case "aligned":
            return f"alignas(16) {scalar} {name};", [((name,), scalar)]
        case "array":
            return f"{scalar} {name}[2][3];", [((name, 1, 2), scalar)]
        case "nested":
            record = draw(st.sampled_from(nested))
            return f"{record.name} {name}[2];", [((name, 1, *p), t) for p, t in record.leaves]
        case "anonymous":
            line = f"union {{ {scalar} {name}; struct {{ char {name}a; int {name}b; }}; }};"
            return line, [((name,), scalar), ((f"{name}b",), "int")]
    integer = draw(st.sampled_from(list(INTEGERS)))
    width = draw(st.integers(1, INTEGERS[integer]))
    gap = draw(st.sampled_from(["", "", "int : 3;"]))
    return f"{gap} {integer} {name} : {width};", [((name,), "bits")]


def spelled(path):
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


def flattened(record):
    for field in record.fields:
        if field.name:
            yield field.name, (field.offset, field.layout)
        else:
            yield from ((n, (field.offset + at, x)) for n, (at, x) in flattened(field.layout))


def bits_of(layout, path):
    """First bit and width of the number at `path`."""
    offset = 0
    for step in path:
        if isinstance(layout, Array):
            at, layout = step * layout.element.size, layout.element
        else:
            at, layout = dict(flattened(layout))[step]
        offset += at
    if isinstance(layout, BitField):
        return 8 * offset + layout.shift, layout.width
    return 8 * offset, 8 * layout.size


JUDGE = """
void report(const void* object, int size) {
    int first = -1, count = 0;
    for (int bit = 0; bit < 8 * size; bit++)
        if (((const char*)object)[bit / 8] >> bit % 8 & 1 && !count++) first = bit;
    __builtin_printf("%d %d\\n", first, count);
}
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@settings(max_examples=10, phases=[Phase.generate])
@given(made=records(overlapping=True), arch=st.sampled_from(["sm_80", "sm_100"]))
def test_layouts_are_those_of_gcc(tmp_path_factory, made, arch):
    compare_with_gcc(tmp_path_factory, made, arch)


@pytest.mark.rocm
@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@settings(max_examples=12, phases=[Phase.generate])
@given(made=records(overlapping=True))
def test_hiprtcs_layouts_are_those_of_gcc(tmp_path_factory, made):
    compare_with_gcc(tmp_path_factory, made, "gfx942")


def compare_with_gcc(tmp_path_factory, made, arch):
    text = OPENING + "\n".join(record.text for record in made)
    layouts = cxx.layouts(cxx.Source(text, arch=arch), [record.name for record in made])
    statements, ours = [], []
    for record in made:
        layout = layouts[record.name]
        statements.append(
            f'__builtin_printf("%zu %zu\\n", sizeof({record.name}), alignof({record.name}));'
        )
        ours.append((layout.size, layout.align))
        for path, scalar in record.leaves:
            leaf = f"s{spelled(path)}"
            fill = (
                f"--{leaf}"
                if scalar == "bits"
                else f"__builtin_memset(&{leaf}, 255, sizeof {leaf})"
            )
            statements.append(f"{{ static {record.name} s; {fill}; report(&s, sizeof s); }}")
            ours.append(bits_of(layout, path))

    program = tmp_path_factory.mktemp("judge") / "judge"
    main = f"{text}\n{JUDGE}\nint main() {{ {' '.join(statements)} }}"
    subprocess.run(["g++", "-w", "-xc++", "-", "-o", program], input=main, text=True, check=True)
    report = subprocess.check_output([program], text=True)
    assert ours == [tuple(map(int, line.split())) for line in report.splitlines()]


@settings(max_examples=8, phases=[Phase.generate])
@given(made=records(overlapping=False))
def test_the_host_reads_each_leaf_that_a_kernel_wrote(made):
    record = made[-1]
    writes = [
        f"s[1]{spelled(path)} = ({scalar}){value};"
        for value, (path, scalar) in enumerate(record.leaves, 1)
    ]
    definitions = OPENING + "\n".join(record.text for record in made)
    module = ka.Module.from_cuda(
        f"{definitions}\n__global__ void fill({record.name}* s) {{ {' '.join(writes)} }}"
    )
    records = np.zeros(2, module.dtype(record.name))
    module["fill"][1, 1](records)
    for value, (path, _) in enumerate(record.leaves, 1):
        leaf = records[1]
        for step in path:
            leaf = leaf[step]
        assert leaf == value
