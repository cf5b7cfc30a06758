"""Host types out of DWARF, with the compiler's own sizeof, alignof and offsetof as the judge."""

import ctypes

import pytest

import typelayout
from kernelabi import cxx, elf
from kernelabi.cxx.compiler import Compiler
from kernelabi.cxx.unit import prepare
from kernelabi.dwarf import sections
from kernelabi.dwarf.entries import Tree
from kernelabi.dwarf.layouts import LayoutReader
from kernelabi.nvidia.assemble import assemble
from typelayout import Opaque
from typelayout.model import members

BUILDS = [
    "gcc -g",
    "gcc -gdwarf-4 -O2 -gz",
    "gcc -g -O2 -flto",
    "gcc -g -fdebug-types-section",
    "gcc -gdwarf-4 -fdebug-types-section",
    "clang -g -O2",
    "clang -gdwarf-4",
]

C_TYPES = """
typedef float v4 __attribute__((vector_size(16)));
typedef struct { char c; double d; short grid[2][3]; char big[256]; } Plain;
typedef struct __attribute__((packed)) { char c; int i; short s; } Packed;
#pragma pack(push, 2)
typedef struct { char c; double d; } Packed2;
#pragma pack(pop)
typedef struct __attribute__((aligned(64))) { int i; } Aligned;
typedef struct { char c; _Alignas(32) int i; } AlignedMember;
typedef struct { char c; v4 v[2]; } Vectors;
typedef struct { _Bool b; _Atomic long n; float _Complex z; double _Complex w; } Numbers;
typedef struct { char c; _Atomic struct { int a, b; } pair; } Atomics;
typedef struct { char c; long double x; __int128 wide; } Wide;
typedef struct { int n; double items[]; } Flexible;
typedef struct { int n; char none[0]; } Zero;
typedef struct { char tag; union { int i; struct { char a; double b; }; }; } Anonymous;
typedef struct Node { struct Node* next; const void* data; int (*visit)(int); } Node;
typedef struct { char c; enum { low = -1, high = 200 } e; } Enums;
"""
CXX_TYPES = """
template <class T> struct Complex { __complex__ float value; };
template <class T, int N> struct Array { typedef T Items[N]; Items items; };
struct Base { int a; protected: char b; };
struct Empty {};
struct alignas(32) Strict { int s; };
struct Derived : Empty, Base { char c; static int count; static constexpr int k = 3; void f(); };
struct FromStrict : Strict { char c; };
namespace geo { struct Point { float x; enum class Kind : char { a } kind; }; }
struct Outer { struct Inner { short s; } inner; Complex<float> z; Array<int, 3> three; };
struct Shape { virtual void draw(); int id; };
void Shape::draw() {}
struct Scene { char c; Shape shape; int Base::* member; decltype(nullptr) nothing; };
"""
CXX_NAMES = ["Derived", "FromStrict", "geo::Point", "Outer", "Outer::Inner", "Scene"]
C_NAMES = [line.split()[-1][:-1] for line in C_TYPES.splitlines() if "typedef struct" in line]


def assert_as_compiled(built, command, file, text, names):
    text += "".join(
        f"{name}* use{n}({name}* p) {{ return p + 1; }}" for n, name in enumerate(names)
    )
    library = built(command, {file: text})
    ours = {}
    for name in names:
        [found] = library.types(name)
        assert typelayout.loads(typelayout.dumps(found.layout)) == found.layout
        ours |= {f"sizeof({name})": found.layout.size, f"__alignof__({name})": found.layout.align}
        for field in members(found.layout):
            ours[f"__builtin_offsetof({name}, {field.name})"] = field.offset
            if field.layout.size:
                ours[f"sizeof((({name}*)0)->{field.name})"] = field.layout.size
    text = text.replace("protected:", "Base() {}")
    judge = built(command, {file: f"{text}\nlong numbers[] = {{ {', '.join(ours)} }};"})
    numbers = (ctypes.c_long * len(ours)).in_dll(ctypes.CDLL(judge.path), "numbers")
    assert ours == dict(zip(ours, numbers, strict=True))


@pytest.mark.parametrize("command", BUILDS)
def test_c_types_are_laid_out_as_the_compiler_says(built, command):
    # DWARF 4 has no word for _Atomic, so it hides the alignment that this adds.
    names = [name for name in C_NAMES if name != "Atomics" or "dwarf-4" not in command]
    assert_as_compiled(built, command, "types.c", C_TYPES, names)


@pytest.mark.parametrize(
    "command", ["g++ -g", "g++ -gdwarf-4 -fdebug-types-section", "clang++ -g -fstandalone-debug"]
)
def test_cxx_types_are_laid_out_as_the_compiler_says(built, command):
    assert_as_compiled(built, command, "types.cpp", CXX_TYPES, CXX_NAMES)


@pytest.mark.parametrize("command", ["gcc -g", "gcc -gdwarf-4", "clang -g", "clang -gdwarf-4"])
@pytest.mark.parametrize("packing", ["", "__attribute__((packed))"])
def test_bit_fields_lie_where_the_compiler_sets_them(built, command, packing):
    text = f"""struct {packing} B {{ char a : 3; int b : 30; int : 2; _Bool c : 1; long d : 60; }};
        struct B a = {{.a = -1}}, b = {{.b = -1}}, c = {{.c = 1}}, d = {{.d = -1}};"""
    library = built(command, {"bits.c": text})
    layout = library.variable("a").layout
    assert [field.name for field in layout.fields] == ["a", "b", "c", "d"]
    for field in layout.fields:
        data = (ctypes.c_char * layout.size).in_dll(ctypes.CDLL(library.path), field.name)
        bits = (1 << field.layout.width) - 1 << 8 * field.offset + field.layout.shift
        assert int.from_bytes(data, "little") == bits


def test_members_have_their_kinds_and_names(built):
    library = built("gcc -g -c", {"a.c": C_TYPES + "Numbers n; Enums e; Wide w; Node node;"})
    numbers = library.variable("n").layout
    assert numbers.name == "Numbers"
    assert [f.layout.kind for f in numbers.fields] == ["bool", "int", "complex", "complex"]
    assert library.variable("e").layout.fields[1].layout.values == (("low", -1), ("high", 200))
    assert library.variable("w").layout.fields[1].layout == Opaque(16, 16, "long double")
    following, data, _ = (field.layout for field in library.variable("node").layout.fields)
    assert following.target == library.variable("node").layout
    assert (data.target, data.const) == (Opaque(), True)


def test_one_struct_reads_alike_from_ptx_a_cubin_and_a_library(built):
    struct = "struct S { char c; double d[3]; unsigned long n; int bits : 5; const float* p; };"
    kernel = struct + "__global__ void k(S s, double* out) { *out = s.d[1]; }"
    ptx = Compiler(prepare(cxx.Source(kernel, arch="sm_80"))).debug_info([])
    cubin = elf.ElfFile(assemble(ptx, "sm_80").cubin, "k.cubin")
    [host] = built("g++ -g", {"s.cpp": struct + "S s;"}).types("S")
    for debug in (sections.of_ptx(ptx), sections.of_elf(cubin)):
        [die] = (die for die in Tree(debug).top_level("structure_type") if die.name == "S")
        assert LayoutReader().layout(die) == host.layout
