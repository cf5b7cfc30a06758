"""NVIDIA GPUs: LLVM's NVPTX back end, the `llvm.nvvm` intrinsics and libdevice, giving PTX."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence

import llvmlite.binding as llvm

from kernelabi.abi.tables import table
from kernelabi.artifact import Format
from kernelabi.compiler import emit
from kernelabi.compiler.ir import FunctionWriter, Value, i32, i64
from kernelabi.compiler.targets import nvptx_grid
from kernelabi.compiler.targets.protocol import Libraries, LoweredModule
from kernelabi.errors import CompileError
from kernelabi.lang.functions import Extern
from kernelabi.lang.typesystem.types import F32, NumberType
from kernelabi.nvidia import libdevice, targets
from kernelabi.ptx import link
from kernelabi.target import Target

# Each architecture's lowest PTX version. Over 4 KiB of parameters need at least 8.1.
_PTX_VERSIONS = dict.fromkeys([70, 72, 75, 80, 86, 87, 89, 90], 81)
_PTX_VERSIONS |= {88: 90, 100: 86, 101: 86, 103: 88, 110: 90, 120: 87, 121: 88}
_REGISTERS = {"thread_idx": "tid", "block_dim": "ntid", "block_idx": "ctaid", "grid_dim": "nctaid"}
_MAX_BLOCK = {"x": 1024, "y": 1024, "z": 64}
_MAX_GRID = {"x": 2**31 - 1, "y": 65535, "z": 65535}
_PLAIN = {  # These take their operands unchanged. Each has its result type and its symbol.
    "threadfence": ("void", "llvm.nvvm.membar.gl"),
    "warp_sync": ("void", "llvm.nvvm.bar.warp.sync"),
    "is_local": ("i1", "llvm.nvvm.isspacep.local"),
    "exit": ("void", "llvm.nvvm.exit"),
}
_COLLECTIVE = re.compile(r"\b(bar|barrier|shfl|vote|match|redux)\.")


class Nvptx:
    format: Format = "ptx"
    triple = "nvptx64-nvidia-cuda"
    warp_size = 32
    kernel_convention = "ptx_kernel"
    module_flags: Sequence[str] = ()
    device_scope = "device"
    pointer_parameter = struct_parameter = stack_pointer = "ptr"
    unwinds_faults = False
    links_cxx = True
    unrolls_again = True
    max_stack_bytes = math.inf  # Only the driver knows.
    reserved_symbols = re.compile(r"_|WARP_SZ|vprintf|function_name|inlined_at|__nv.*")

    def resolve(self, target: Target) -> Target:
        arch = target.arch
        asked = targets.parse(arch).number if isinstance(arch, str) else 0
        if known := [number for number in _PTX_VERSIONS if number <= asked]:
            return Target.named(f"sm_{max(known)}")
        raise CompileError(f"Python kernels need sm_70 or later, named like 'sm_90', not {arch!r}.")

    def machine(self) -> llvm.TargetMachine:
        return _machine("sm_80")

    def kernel_attributes(self, max_threads: int | None, has_tiles: bool) -> str:
        return f'"nvvm.maxntid"="{max_threads}" ' if max_threads else ""

    def by_value(self, type: str, align: int) -> str:
        return f"byval({type}) align {align}"

    def intrinsic(self, out: FunctionWriter, name: str, *operands: Value) -> Value:
        match name.split("."):
            case ["syncthreads"]:
                return out.external("void", "llvm.nvvm.barrier.cta.sync.aligned.all", i32(0))
            case ["grid_sync"]:
                return nvptx_grid.sync(out, self.intrinsic)
            case ["leave_grid"]:
                return nvptx_grid.leave(out, self.intrinsic)
            case ["rsqrt"]:
                type = operands[0].type
                return out.external(type, f"llvm.nvvm.rsqrt.approx.{type[0]}", *operands)
            case ["multiply_wide"]:
                assembly = '"mul.wide.u32 $0, $1, $2;", "=l,r,r"({}, {})'.format(*operands)
                return out.value("i64", f"call i64 asm {assembly} nounwind willreturn memory(none)")
            case ["vote", mode]:
                result = "i32" if mode == "ballot" else "i1"
                return out.external(result, f"llvm.nvvm.vote.{mode}.sync", *reversed(operands))
            case ["shuffle", mode]:
                word, lane, mask = operands
                symbol, last_lane = f"llvm.nvvm.shfl.sync.{mode}.i32", 0 if mode == "up" else 31
                return out.external("i32", symbol, mask, word, lane, i32(last_lane))
            case [position, axis]:
                most = (_MAX_BLOCK if position in ("thread_idx", "block_dim") else _MAX_GRID)[axis]
                low, end = (1, most + 1) if position.endswith("dim") else (0, most)
                symbol = f"llvm.nvvm.read.ptx.sreg.{_REGISTERS[position]}.{axis}"
                return out.external("i32", symbol, flags=f"range(i32 {low}, {end}) ")
            case ["lane_id"]:
                symbol = "llvm.nvvm.read.ptx.sreg.laneid"
                return out.external("i32", symbol, flags="range(i32 0, 32) ")
        return out.external(*_PLAIN[name], *operands)

    def printf(self, out: FunctionWriter, form: Value, fields: Sequence[Value]) -> Value:
        arguments = out.allocate(out.label("%s"), f"[{max(len(fields), 1)} x i64]", 8, "ptr")
        for number, field in enumerate(fields):
            out.store(field, out.offset(arguments, i64(8 * number)), 8)
        return out.external("i32", "vprintf", form, arguments)

    def float_to_integer(self, out: FunctionWriter, value: Value, to: NumberType) -> Value:
        integer = "u" * (not to.is_signed) + ("ll" if to.size == 8 else "i")
        return out.external(f"i{to.bits}", f"llvm.nvvm.{value.type[0]}2{integer}.rz", value)

    def maths_symbol(self, name: str, type: NumberType, may_approximate: bool) -> str:
        return libdevice.symbol(name, type == F32, may_approximate)

    def is_collective(self, function: Extern) -> bool:
        code = link.extract(function.library.ptx(), [function.prototype.symbol])
        return bool(_COLLECTIVE.search(code))

    def tools_version(self, module: LoweredModule, target: Target) -> str:
        return libdevice.stamp() if module.maths else ""

    def build(self, module: LoweredModule, target: Target, libraries: Libraries) -> bytes:
        with emit.lock:
            machine = _machine(target.arch)
            maths, unwinds = libdevice.bitcodes(module.maths, machine), self.unwinds_faults
            with emit.optimised(module.ir, maths, [*maths.values()], machine, unwinds) as ready:
                text = str(machine.emit_assembly(ready))
        for linked, code in libraries.items():
            text = link.link(text, code, linked.functions, linked.suffix)
        return table.embed(text, module.signatures, module.variables, module.seed).encode()


@functools.cache
def _machine(arch: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = f"+ptx{_PTX_VERSIONS[targets.parse(arch).number]}"
    return llvm.Target.from_triple(Nvptx.triple).create_target_machine(arch, features, opt=3)
