"""Compiles a native function, once for each installation, and makes Python functions of it."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
from collections.abc import Callable, Mapping
from typing import Any

from kernelabi import cache
from kernelabi.devices.cuda.gateway import detour
from kernelabi.runtime.fast import tables

_FASTCALL_WITH_KEYWORDS = 0x82


class MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def trampoline(state: list[object]) -> Callable[..., None]:
    function: Callable[..., None] = builtin(_trampoline(), state)
    return function


@functools.cache
def _trampoline() -> MethodDefinition:
    def module() -> Any:
        from kernelabi.runtime.fast import trampoline

        return trampoline.module()

    ctypes.pythonapi.Py_IncRef(ctypes.py_object((detour, tables.epoch)))
    symbols = {
        "RawConfig": id(tables.RawConfig),
        "detour": ctypes.addressof(detour),
        "epoch": ctypes.addressof(tables.epoch),
    }
    return define(tables.TRAMPOLINE, _FASTCALL_WITH_KEYWORDS, module, symbols)


def builtin(definition: MethodDefinition, state: object) -> Any:
    """A built-in function with `state` as its first argument."""
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    create = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    return create(ctypes.addressof(definition), ctypes.py_object(state), None)


def define(
    name: str, flags: int, module: Callable[[], Any], symbols: Mapping[str, int]
) -> MethodDefinition:
    """Load the function `name` of the IR that `module` writes. `flags` say how Python calls it."""
    import llvmlite
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    python_abi = importlib.machinery.EXTENSION_SUFFIXES[0]
    key = cache.key(name, python_abi, llvm.get_process_triple(), llvmlite.__version__)
    code = cache.cached(key, lambda: _compile(llvm, str(module())))
    library = llvm.JITLibraryBuilder().add_object_img(code)
    for symbol, address in {**_python_symbols(), **symbols}.items():
        library.import_symbol(symbol, address)
    jit = llvm.create_lljit_compiler()
    loaded = library.add_current_process().export_symbol(name).link(jit, name)
    definition = MethodDefinition(name.encode(), loaded[name], flags)
    # Never freed, since other threads may still be launching while the interpreter exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((jit, loaded, definition)))
    return definition


def _python_symbols() -> dict[str, int | None]:
    objects = {"None": None, "tuple": tuple, "list": list, "Exception": Exception}
    functions = {name: getattr(ctypes.pythonapi, name) for name in tables.PYTHON_API}
    return {
        **{name: id(value) for name, value in objects.items()},
        **{name: ctypes.cast(value, ctypes.c_void_p).value for name, value in functions.items()},
    }


def _compile(llvm: Any, text: str) -> bytes:
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(reloc="pic")
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))
