"""Runs the optimised IR of a kernel for AMD on the host, with a Python thread for each lane.

This checks what the lowering means, though not LLVM's machine code. Each `llvm.amdgcn` intrinsic
becomes a callback that does what LLVM's "User Guide for AMDGPU Backend" and AMD's ISA manuals say.
"""

import ctypes
import itertools
import re
import threading
from unittest import mock

import llvmlite.binding as llvm
import numpy as np

from kernelabi.abi.faults import POINTER_PREFIX, FaultRecord
from kernelabi.amd import device_libraries
from kernelabi.compiler.targets import amdgpu
from kernelabi.target import Target

_TYPES = {"void": None, "i1": ctypes.c_uint8, "i32": ctypes.c_uint32, "i64": ctypes.c_uint64}
_TYPES |= {"ptr": ctypes.c_void_p, "float": ctypes.c_float}
_FOR_THE_HOST = {
    r"(?m)^(target|declare .*@llvm\.(?!amdgcn)).*": "",
    r",? addrspace\(\d\)|amdgpu_kernel |protected |byref\(.*?\) (?=align)": "",
    r' syncscope\("\w+"\)|, !noalias\.addrspace !\d+': "",
    r"addrspacecast": "bitcast",
    r"\.p[1345]\b": ".p0",
    r"@llvm\.amdgcn\.": "@amdgcn.",
    r"@__ockl_": "@ockl.",
    r"(?m)^(declare .*\)).*$(?<!\))": r"\1",
}
_HIDDEN = re.compile(r"\.offset: +(\d+)\s+\.size: +(\d+)\s+\.value_kind: +hidden_(\w+)")


def listings(kernel, arch, with_libraries=False):
    """A kernel's optimised IR, and its assembly."""
    target, files = Target.named(arch), device_libraries.files
    unit = kernel._unit(target)
    with (
        mock.patch.object(device_libraries, "files", files if with_libraries else lambda *_: []),
        unit.backend.optimised(unit, target) as module,
    ):
        return str(module), amdgpu._machine(arch).emit_assembly(module)


class Launch:
    """Runs at once. Afterwards `fault` has the record, and `printed` the parts of each message."""

    def __init__(self, kernel, arch, grid, block, *arguments):
        self.width, self.fault, self.printed = Target.named(arch).warp_size, FaultRecord(), []
        self._lane, self._lock = threading.local(), threading.Lock()
        ir, assembly = listings(kernel, arch)
        grid, block = ((*np.atleast_1d(each).tolist(), 1, 1)[:3] for each in (grid, block))
        self._hidden = _hidden_arguments(assembly, grid, block)
        with llvm.create_context() as context, self._load(ir, context) as engine:
            if address := engine.get_global_value_address(POINTER_PREFIX):
                ctypes.c_void_p.from_address(address).value = ctypes.addressof(self.fault)
            slots = [slot for argument in arguments for slot in _slots(argument)]
            entry = engine.get_function_address(
                kernel._unit(Target.named(arch)).signatures[0].entry
            )
            function = ctypes.CFUNCTYPE(None, *map(type, slots))(entry)
            for place in _places(grid):
                self._run_block(lambda: function(*slots), place, block)

    def _load(self, ir, context):
        for pattern, replacement in _FOR_THE_HOST.items():
            ir = re.sub(pattern, replacement, ir)
        # A lane tells which instruction it waits at by a further argument.
        sites, waiting = itertools.count(), r"@amdgcn\.(ds\.bpermute|ballot\.i\d+)\("
        ir = re.sub(rf"(call .*{waiting})", lambda m: f"{m[1]}i32 {next(sites)}, ", ir)
        ir = re.sub(rf"(declare .*{waiting})", r"\1i32, ", ir)
        module, self._callbacks = llvm.parse_assembly(ir, context), []
        for function in module.functions:
            if function.name.startswith(("amdgcn.", "ockl.")):
                types = [_TYPES[str(each)] for each in function.global_value_type.elements]
                self._callbacks.append(ctypes.CFUNCTYPE(*types)(self._model(function.name)))
                address = ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value
                llvm.add_symbol(function.name, address)
        machine = llvm.Target.from_default_triple().create_target_machine(opt=0, jit=True)
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return engine

    def _model(self, name):
        lane = self._lane
        match name.split(".")[1:]:
            case ["workitem" | "workgroup" as which, "id", axis]:
                return lambda: getattr(lane, which)["xyz".index(axis)]
            case ["implicitarg", "ptr"]:
                return lambda: self._hidden.ctypes.data
            case ["mbcnt", half]:
                shift = 32 * (half == "hi")
                below = lambda: ((1 << lane.number % self.width) - 1) >> shift  # noqa: E731
                return lambda mask, count: count + (mask & below()).bit_count()
            case ["s", "barrier"]:
                return lambda: self._wait(None, None) and None
            case ["ballot", _]:
                return lambda at, test: sum(v << n for n, v in self._wait(at, test & 1).items())
            case ["ds", "bpermute"]:  # A lane that is not active gives 0.
                return lambda at, to, word: self._wait(at, word).get(to // 4 % self.width, 0)
            case ["wave", "barrier"]:
                return lambda: self._wait(1 << 30, None) and None
            case ["rsq", "f32"]:
                return lambda x: x**-0.5 if x >= 2.0**-126 else float("inf")
            case ["printf_begin"]:
                return lambda version: lane.message.clear() or 0
            case ["printf_append_string_n"]:
                return lambda _, text, size, last: self._print([ctypes.string_at(text, size)], last)
            case ["printf_append_args"]:
                return lambda _, count, *words: self._print(words[:count], words[7])
        raise NotImplementedError(name)

    def _print(self, parts, is_last):
        self._lane.message += parts
        self.printed += [list(self._lane.message)] * is_last
        return 0

    def _run_block(self, call, place, shape):
        def run(number, within):
            vars(self._lane).update(number=number, workitem=within, workgroup=place, message=[])
            call()
            with self._lock:
                self._running -= 1
                self._release()

        lanes = [threading.Thread(target=run, args=each) for each in enumerate(_places(shape))]
        self._running, self._waiting = len(lanes), {}
        for step in (threading.Thread.start, threading.Thread.join):
            for lane in lanes:
                step(lane)

    def _wait(self, site, value):
        """Returns the values of all the lanes that meet at a site, which is None for a barrier."""
        number, gate = self._lane.number, threading.Semaphore(0)
        with self._lock:
            key = (1, 0, 0) if site is None else (0, number // self.width, site)
            values, gates = self._waiting.setdefault(key, ({}, []))
            values[number % self.width] = value
            gates.append(gate)
            self._running -= 1
            self._release()
        gate.acquire()
        return values

    def _release(self):
        """Once no lane runs, the earliest site goes on. The block's barrier comes last."""
        if not self._running and self._waiting:
            _, gates = self._waiting.pop(min(self._waiting))
            self._running = len(gates)
            for gate in gates:
                gate.release()


def _hidden_arguments(assembly, grid, block):
    """Fills them in where the kernel's own metadata asks for them, as the runtime does."""
    found, buffer = _HIDDEN.findall(assembly), np.full(256, 0xEE, np.uint8)
    for offset, size, name in found:
        if shape := {"block_count": grid, "group_size": block}.get(name[:-2]):
            data = shape["xyz".index(name[-1])].to_bytes(int(size), "little")
            buffer[int(offset) - int(found[0][0]) :][: len(data)] = list(data)
    return buffer


def _places(shape):
    return [place[::-1] for place in np.ndindex(*shape[::-1])]


def _slots(argument):
    if isinstance(argument, np.ndarray):
        return [ctypes.c_void_p(argument.ctypes.data), ctypes.c_int64(len(argument))]
    return [ctypes.c_int64(argument)]
