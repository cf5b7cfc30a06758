"""Compiles the trampoline, once for each installation, and makes Python functions of it."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
from collections.abc import Callable
from typing import Any

from kernelabi import cache
from kernelabi.devices.cuda.gateway import detour
from kernelabi.runtime.fast import tables

_FASTCALL_WITH_KEYWORDS = 0x82


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def trampoline(state: list[object]) -> Callable[..., None]:
    """A built-in function with `state` as its first argument."""
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    create = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    function: Callable[..., None] = create(ctypes.addressof(_definition()), state, None)
    return function


@functools.cache
def _definition() -> _MethodDefinition:
    import llvmlite
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    python_abi = importlib.machinery.EXTENSION_SUFFIXES[0]
    key = cache.key("trampoline", python_abi, llvm.get_process_triple(), llvmlite.__version__)
    library = llvm.JITLibraryBuilder().add_object_img(cache.cached(key, lambda: _compile(llvm)))
    for name, address in _symbols().items():
        library.import_symbol(name, address)
    jit = llvm.create_lljit_compiler()
    loaded = library.add_current_process().export_symbol(tables.TRAMPOLINE).link(jit, "trampoline")
    definition = _MethodDefinition(b"launch", loaded[tables.TRAMPOLINE], _FASTCALL_WITH_KEYWORDS)
    # Never freed, since other threads may still be launching while the interpreter exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((jit, loaded, definition, detour, tables.epoch)))
    return definition


def _symbols() -> dict[str, int | None]:
    objects = {"None": None, "tuple": tuple, "RawConfig": tables.RawConfig, "Exception": Exception}
    functions = {name: getattr(ctypes.pythonapi, name) for name in tables.PYTHON_API}
    return {
        **{name: id(value) for name, value in objects.items()},
        **{name: ctypes.cast(value, ctypes.c_void_p).value for name, value in functions.items()},
        "detour": ctypes.addressof(detour),
        "epoch": ctypes.addressof(tables.epoch),
    }


def _compile(llvm: Any) -> bytes:
    from kernelabi.runtime.fast import trampoline

    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(reloc="pic")
    module = llvm.parse_assembly(str(trampoline.module()))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))
