"""Random Structs in Python kernels for AMD, against the same structs as hiprtc compiles them.

    python -m tests.differential.amd_structs 1000

hiprtc itself confirms each size, alignment and offset, through `static_assert`. The layouts that we
read from its DWARF must match too. Each struct is also passed by value between random numbers, and
both compilers' metadata must place those arguments as C places the members of a struct. The
one exception is counted: clang aligns a packed struct of a single value as that value.
"""

import random
import sys
from collections import Counter
from typing import Literal

import kernelabi as ka
import typelayout
from kernelabi import cxx
from kernelabi.amd import targets
from kernelabi.amd.code_object import CodeObject
from kernelabi.binaries import tables
from kernelabi.runtime.modules import python_kernel
from kernelabi.target import Target
from tests.compiler.cells import run_cell

BATCH = 50
NUMBERS = {
    "signed char": ka.i8, "unsigned char": ka.u8, "short": ka.i16, "unsigned short": ka.u16,
    "int": ka.i32, "unsigned": ka.u32, "long long": ka.i64, "unsigned long long": ka.u64,
    "float": ka.f32, "double": ka.f64, "__half": ka.f16, "bool": bool,
}  # fmt: skip
# Vectors of 32 bytes are left out. `ka.Vec4` aligns them as CUDA does, and HIP otherwise.
VECTORS = {
    "uchar3": ka.Vec3[ka.u8], "short2": ka.Vec2[ka.i16], "ushort4": ka.Vec4[ka.u16],
    "float2": ka.Vec2[ka.f32], "float3": ka.Vec3[ka.f32], "int4": ka.Vec4[ka.i32],
    "double2": ka.Vec2[ka.f64], "longlong3": ka.Vec3[ka.i64],
}  # fmt: skip


def random_struct(rng, name, earlier):
    """Its class and its C++."""
    small = {n: cls for n, cls in earlier.items() if typelayout.of(cls).size <= 64}
    fields, members = {}, []
    for number in range(rng.randint(1, 6)):
        kinds = rng.choice([NUMBERS, NUMBERS, VECTORS, small or NUMBERS])
        spelling, length = rng.choice(list(kinds)), rng.choice([0, 0, 0, 1, 3])
        element = kinds[spelling]
        fields[f"m{number}"] = ka.FixedArray[element, Literal[length]] if length else element
        members.append(f"{spelling} m{number}{f'[{length}]' * bool(length)};")
    base, pack = rng.choice([*[ka.Struct] * 4, ka.Union]), rng.choice([None] * 5 + [1, 2, 4])
    align = rng.choice([1] * 6 + [16, 32, 64])
    cls = type(base)(name, (base,), {"__annotations__": fields}, align=align, pack=pack)
    attribute = f"__attribute__((aligned({align}))) " * (align > 1)
    heading = f"#pragma pack({pack or ''})\n{base.__name__.lower()} {attribute}{name}"
    return cls, f"{heading} {{ {' '.join(members)} }};\n#pragma pack()\n"


def assertions(name, layout):
    facts = [f"sizeof({name}) == {layout.size}", f"alignof({name}) == {layout.align}"]
    facts += [f"__builtin_offsetof({name}, {each.name}) == {each.offset}" for each in layout.fields]
    return "".join(f'static_assert({fact}, "");\n' for fact in facts)


def as_in_c(layouts):
    """The offset and the size of each."""
    places, end = [], 0
    for layout in layouts:
        offset = -(-end // layout.align) * layout.align
        places.append((offset, layout.size))
        end = offset + layout.size
    return places


def unwrapped(layout):
    if isinstance(layout, typelayout.Array) and layout.length == 1:
        return unwrapped(layout.element)
    fields = getattr(layout, "fields", ())
    is_wrapper = len(fields) == 1 and fields[0].layout.size == layout.size
    return unwrapped(fields[0].layout) if is_wrapper else layout


def batch(seed):
    rng, arch = random.Random(seed), targets.PROCESSORS[seed % len(targets.PROCESSORS)]
    structs, definitions, in_cxx, in_python = {}, [], [], []
    for number in range(BATCH):
        name = f"S{number}"
        structs[name], text = random_struct(rng, name, structs)
        definitions.append(text)
        passed = [*rng.choices(list(NUMBERS), k=rng.randint(0, 3)), name, rng.choice(list(NUMBERS))]
        parameters = ", ".join(f"{each} a{n}" for n, each in enumerate(passed))
        in_cxx.append(f'extern "C" __global__ void k{number}({parameters}, {name}* out) {{}}\n')
        parameters = ", ".join(f"a{n}: types[{each!r}]" for n, each in enumerate(passed))
        in_python.append(f"@ka.kernel\ndef k{number}({parameters}, out: ka.MutRef[{name}]): pass\n")

    cell = vars(run_cell("".join(in_python), types=NUMBERS | structs, **structs))
    kernels = [cell[f"k{number}"] for number in range(BATCH)]
    ours = python_kernel.standalone(kernels, Target.named(arch))
    signatures = tables.of_built(ours).signatures
    layouts = {
        name: signatures[f"k{n}"].parameters[-3].kind.layout for n, name in enumerate(structs)
    }
    text = "".join([*definitions, *map(assertions, layouts, layouts.values()), *in_cxx])
    theirs = cxx.build(cxx.Source(text, arch=arch)).code

    outcomes = Counter()
    measured = tables.of_built(theirs).signatures
    metadata = [CodeObject(code.data, "code").kernels for code in (ours, theirs)]
    for number, (name, layout) in enumerate(layouts.items()):
        entry = f"k{number}"
        by_hiprtc = measured[entry].parameters[-3].kind.layout
        assert (layout.size, layout.align) == (by_hiprtc.size, by_hiprtc.align), name
        assert typelayout.compare(layout, by_hiprtc) == [], name
        assert typelayout.compare(typelayout.of(structs[name]), by_hiprtc) == [], name
        expected = as_in_c(each.kind.layout for each in signatures[entry].parameters)
        by_us, by_clang = ([a[:2] for a in kernels[entry].arguments] for kernels in metadata)
        assert by_us == expected, definitions[number]
        if by_clang != expected:
            passed = [each.kind.layout for each in signatures[entry].parameters]
            passed[-3] = unwrapped(layout)
            assert by_clang == as_in_c(passed), definitions[number]
        outcomes["agree" if by_clang == expected else "are passed as their only member"] += 1
    return outcomes


if __name__ == "__main__":
    batches = range(-(-int(sys.argv[1]) // BATCH))
    for outcome, count in sum(map(batch, batches), Counter()).items():
        print(f"{count:,} structs {outcome}.")
