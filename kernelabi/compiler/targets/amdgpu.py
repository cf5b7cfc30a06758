"""AMD GPUs: LLVM's AMDGPU back end, its intrinsics and ROCm's libraries, giving a code object.

The lanes of a wavefront share one program counter. So a warp operation needs no mask to wait for,
and the instruction that ends a thread ends them all.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import llvmlite.binding as llvm

from kernelabi.abi.tables import table
from kernelabi.amd import device_libraries, generator, linker, rocm, targets
from kernelabi.artifact import Format
from kernelabi.compiler import emit
from kernelabi.compiler.ir import NO_VALUE, FunctionWriter, Value, constant, i32, i64, quoted
from kernelabi.compiler.parse import Mistake
from kernelabi.compiler.targets.protocol import Libraries, LoweredModule
from kernelabi.errors import CompileError, UnsupportedError
from kernelabi.lang.functions import Extern
from kernelabi.lang.typesystem.types import NumberType
from kernelabi.target import Target

_REGISTERS = {"thread_idx": "workitem", "block_idx": "workgroup"}
# Sizes have no register. Each has a type and an offset among the kernel's hidden arguments.
_HIDDEN = {"grid_dim": ("i32", 4, 0), "block_dim": ("i16", 2, 12)}
_MAX_BLOCK, _MAX_GRID = 1024, 2**31 - 1
_LIBRARY_CALL = re.compile(r"^declare \S+ @(__oc[mk]l_\w+)", re.MULTILINE)
_NAPS, _LONGEST_NAP = 64, 127  # A nap is counted in units of 64 cycles.
_OUTCOMES = {"any": "icmp ne", "all": "icmp eq"}


class Amdgpu:
    format: Format = "hsaco"
    triple = generator.TRIPLE
    kernel_convention = "amdgpu_kernel"
    module_flags: Sequence[str] = (
        f'i32 1, !"amdhsa_code_object_version", i32 {device_libraries.CODE_OBJECT_VERSION}',
    )
    device_scope = "agent"
    pointer_parameter = "ptr addrspace(1)"
    struct_parameter = "ptr addrspace(4)"
    stack_pointer = "ptr addrspace(5)"
    unwinds_faults = True
    links_cxx = False
    unrolls_again = False
    max_stack_bytes: float = 131056  # A wavefront of 64 has under 8 MiB, and one of 32 no less.
    reserved_symbols = re.compile(r"__(ocml|ockl|oclc|amdgpu|hip)_.*|_DYNAMIC")

    def __init__(self, warp_size: int) -> None:
        self.warp_size = warp_size

    def resolve(self, target: Target) -> Target:
        if (processor := targets.parse(target.arch).processor) in targets.PROCESSORS:
            return Target.named(processor)  # The code suits each setting of the features.
        *others, last = targets.PROCESSORS
        raise CompileError(
            f"Of AMD's GPUs, Python kernels are compiled for {', '.join(others)} and {last}, "
            f"not for {target.arch!r}."
        )

    def machine(self) -> llvm.TargetMachine:
        return _machine(targets.PROCESSORS[0])

    def kernel_attributes(self, max_threads: int | None, has_tiles: bool) -> str:
        sizes = f'"amdgpu-flat-work-group-size"="1,{max_threads or _MAX_BLOCK}"'
        # LLVM 22's default scheduler loads a whole tile at once, in up to 60% more registers.
        scheduler = '"amdgpu-sched-strategy"="iterative-maxocc" ' * has_tiles
        return f'{sizes} "uniform-work-group-size"="true" {scheduler}'

    def by_value(self, type: str, align: int) -> str:
        return f"byref({type}) align {align}"

    def intrinsic(self, out: FunctionWriter, name: str, *operands: Value) -> Value:
        match name.split("."):
            case ["syncthreads"]:
                with _ordering(out, "workgroup"):
                    return out.external("void", "llvm.amdgcn.s.barrier")
            case ["warp_sync"]:
                with _ordering(out, "wavefront"):
                    return out.external("void", "llvm.amdgcn.wave.barrier")
            case ["grid_sync"]:
                with _ordering(out, "agent"):
                    return out.external("void", "__ockl_grid_sync")
            case ["leave_grid"]:
                return _leave_grid(out)
            case ["threadfence"]:
                out.do('fence syncscope("agent") seq_cst')
                return NO_VALUE
            case ["exit"]:
                return out.external("void", "llvm.amdgcn.endpgm")
            case ["is_local"]:
                return out.external("i1", "llvm.amdgcn.is.private", *operands)
            case ["rsqrt"]:
                return _reciprocal_root(out, *operands)
            case ["multiply_wide"]:
                return out.binary("mul nuw", *(out.cast("zext", word, "i64") for word in operands))
            case ["vote", mode]:
                return _vote(out, mode, *operands)
            case ["shuffle", mode]:
                return self._shuffle(out, mode, *operands[:2])
            case [position, axis]:
                return _position(out, position, axis)
        assert name == "lane_id"
        if "lane.id" not in out.definitions:
            self._define_lane_id(FunctionWriter(out.definitions, "lane.id"))
        return out.call("i32", "lane.id", flags=f"range(i32 0, {self.warp_size}) ")

    def _define_lane_id(self, out: FunctionWriter) -> None:
        """Count the lanes below this one."""
        count = i32(0)
        for half in ("lo", "hi")[: self.warp_size // 32]:
            count = out.external("i32", f"llvm.amdgcn.mbcnt.{half}", i32(-1), count)
        out.end(f"ret {count}")
        out.define("internal i32", [], "inlinehint nounwind")

    def _shuffle(self, out: FunctionWriter, mode: str, word: Value, given: Value) -> Value:
        """As in PTX, the operand is taken modulo the width, and no lane reads beyond either end."""
        source = out.binary("and", given, self.warp_size - 1)
        if mode != "idx":
            own = self.intrinsic(out, "lane_id")
            source = out.binary({"up": "sub", "down": "add", "bfly": "xor"}[mode], own, source)
            source = out.select(out.binary("icmp ult", source, self.warp_size), source, own)
        return out.external("i32", "llvm.amdgcn.ds.bpermute", out.binary("shl", source, 2), word)

    def printf(self, out: FunctionWriter, form: Value, fields: Sequence[Value]) -> Value:
        """Send the host one message, as HIP's `printf` does: each text whole, and other values."""
        message = out.external("i64", "__ockl_printf_begin", i64(0))
        for number, field in enumerate([form, *fields]):
            if field.type == "ptr":
                kind, parts = "string_n", [field, _size_of_text(out, field)]
            else:  # It takes a count, and has room for seven words.
                kind, parts = "args", [i32(1), out.cast("bitcast", field, "i64"), *[i64(0)] * 6]
            symbol, is_last = f"__ockl_printf_append_{kind}", i32(number == len(fields))
            message = out.external("i64", symbol, message, *parts, is_last)
        return message

    def float_to_integer(self, out: FunctionWriter, value: Value, to: NumberType) -> Value:
        source = "f64" if value.type == "double" else "f32"
        symbol = f"llvm.fpto{'s' if to.is_signed else 'u'}i.sat.i{to.bits}.{source}"
        return out.external(f"i{to.bits}", symbol, value)

    def maths_symbol(self, name: str, type: NumberType, may_approximate: bool) -> str:
        return device_libraries.maths_symbol(name, type.bits, may_approximate)

    def is_collective(self, function: Extern) -> bool:
        raise AssertionError("The checker refuses C++ functions.")

    def tools_version(self, module: LoweredModule, target: Target) -> str:
        return " ".join(map(rocm.stamp, [linker.program(), *_library_files(module, target)]))

    def build(self, module: LoweredModule, target: Target, libraries: Libraries) -> bytes:
        with self.optimised(module, target) as optimised:
            bitcode = optimised.as_bitcode()
        try:
            return linker.link(generator.object_file(bitcode, target.arch))
        except generator.GenerationError as error:
            raise _failure(module, target, str(error)) from None

    @contextlib.contextmanager
    def optimised(self, module: LoweredModule, target: Target) -> Iterator[llvm.ModuleRef]:
        """Give the module with its tables and libraries, ready for code to be generated."""
        tables = table.sealed(module.signatures, module.variables, module.seed)
        constants = (
            f"@{symbol} = addrspace(1) constant [{len(data)} x i8] c{quoted(data)}, align 1\n"
            for symbol, data in tables.items()
        )
        ir, machine = "".join([module.ir, *constants]), _machine(target.arch)
        with emit.lock:
            bitcodes = [_bitcode(file, rocm.stamp(file)) for file in _library_files(module, target)]
            with emit.optimised(ir, module.maths, bitcodes, machine, self.unwinds_faults) as ready:
                for each in (*ready.functions, *ready.global_variables):
                    if each.linkage == llvm.Linkage.external and not each.is_declaration:
                        each.visibility = "protected"  # The code then needs no table of addresses.
                yield ready


@contextlib.contextmanager
def _ordering(out: FunctionWriter, scope: str) -> Iterator[None]:
    """Surround a barrier with fences, since it waits for threads but not for their stores."""
    out.do(f'fence syncscope("{scope}") release')
    yield
    out.do(f'fence syncscope("{scope}") acquire')


def _leave_grid(out: FunctionWriter) -> Value:
    """A block's first thread meets the other blocks for it, so without it they wait for ever."""
    x, y, z = (_position(out, "thread_idx", axis) for axis in "xyz")
    with out.when(out.binary("icmp eq", out.binary("or", out.binary("or", x, y), z), 0)):
        for _ in range(_NAPS):  # A trap stops all threads, and another may be recording its fault.
            out.external("void", "llvm.amdgcn.s.sleep", i32(_LONGEST_NAP))
        out.do("fence seq_cst")
        out.external("void", "llvm.trap")
        out.end("unreachable")
    return NO_VALUE


def _position(out: FunctionWriter, name: str, axis: str) -> Value:
    most = _MAX_BLOCK if name in ("thread_idx", "block_dim") else _MAX_GRID
    if name in _REGISTERS:
        symbol = f"llvm.amdgcn.{_REGISTERS[name]}.id.{axis}"
        return out.external("i32", symbol, flags=f"range(i32 0, {most}) ")
    symbol = f"{name}.{axis}"  # It is a function, so that `bounds` takes it for a register.
    if symbol not in out.definitions:
        (type, size, first), reader = _HIDDEN[name], FunctionWriter(out.definitions, symbol)
        hidden = reader.external("ptr addrspace(4)", "llvm.amdgcn.implicitarg.ptr")
        address = reader.offset(hidden, i64(first + size * "xyz".index(axis)))
        limits = f"!range !{{{type} 1, {type} {most + 1}}}, !invariant.load !{{}}, !noundef !{{}}"
        found = reader.value(type, f"load {type}, {address}, align {size}, {limits}")
        reader.end(f"ret {reader.cast('zext', found, 'i32')}")
        reader.define("internal i32", [], "inlinehint nounwind")
    return out.call("i32", symbol, flags=f"range(i32 1, {most + 1}) ")


def _vote(out: FunctionWriter, mode: str, test: Value, mask: Value) -> Value:
    """A lane that has ended, or that a short block lacks, has no bit. `all` must overlook it."""
    counted = out.binary("xor", test, 1) if mode == "all" else test
    lanes = out.external(mask.type, f"llvm.amdgcn.ballot.{mask.type}", counted)
    lanes = out.binary("and", lanes, mask)
    return lanes if mode == "ballot" else out.binary(_OUTCOMES[mode], lanes, 0)


def _reciprocal_root(out: FunctionWriter, x: Value) -> Value:
    """The instruction has only half the digits of an f64, and takes a subnormal f32 for zero."""
    if x.type == "double":
        return out.binary("fdiv", constant(x.type, 1), out.external(x.type, "llvm.sqrt.f64", x))
    is_tiny = out.binary("fcmp olt", x, 2.0**-126)
    scaled = out.select(is_tiny, out.binary("fmul", x, 2.0**24), x)
    root = out.external(x.type, "llvm.amdgcn.rsq.f32", scaled)
    return out.select(is_tiny, out.binary("fmul", root, 2.0**12), root)


def _size_of_text(out: FunctionWriter, text: Value) -> Value:
    """Count the bytes of a C string, with its zero."""
    before, again, done = map(out.label, ("before", "again", "done"))
    size = Value("i64", out.label("%size"))
    out.start(before)
    out.start(again)
    position = out.value("i64", f"phi i64 [0, %{before}], [{size.text}, %{again}]")
    out.do(f"{size.text} = add {position}, 1")
    out.branch(out.binary("icmp eq", out.load("i8", out.offset(text, position)), 0), done, again)
    out.start(done)
    return size


def _library_files(module: LoweredModule, target: Target) -> list[Path]:
    return device_libraries.files(_LIBRARY_CALL.findall(module.ir), target)


@functools.lru_cache(maxsize=32)
def _bitcode(file: Path, stamp: str) -> bytes:
    """Read a library, which a newer LLVM than ours may have written."""
    data = file.read_bytes()
    try:
        with llvm.create_context() as context, llvm.parse_bitcode(data, context):
            return data
    except RuntimeError as error:
        raise UnsupportedError(
            f"{emit.LLVM_VERSION} cannot read {file}: {str(error).strip().splitlines()[-1]}\n\n"
            "Fix: upgrade llvmlite, or set ROCM_PATH to an older ROCm."
        ) from None


def _failure(module: LoweredModule, target: Target, reason: str) -> CompileError:
    """Blame the kernel that LLVM names, or else the first."""
    kernels = [function for function in module.functions if function.is_kernel]
    named = (k for k, s in zip(kernels, module.signatures, strict=True) if f"'{s.entry}'" in reason)
    is_stack = "stack frame size" in reason
    fix = "Keep large values in a `ka.MutSlice`." if is_stack else "Please report this kernel."
    mistake = Mistake(f"LLVM cannot generate code for {target}: {reason}.", fix)
    return next(named, kernels[0]).source.error(mistake)


@functools.cache
def _machine(processor: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(generator.TRIPLE).create_target_machine(processor, opt=3)
