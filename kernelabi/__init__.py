"""CUDA launches whose arguments are checked against the device compiler's own layouts.

The names in `__all__` are the public interface. Each loads on first use, which keeps the import
cheap. PYTEST_DONT_REWRITE keeps pytest from warning where this was imported before its plugin.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # type checkers get the kernel language from its stubs
    from kernelabi import driver as driver
    from kernelabi import math as math
    from kernelabi import random as random
    from kernelabi.abi.waiver import reinterpret as reinterpret
    from kernelabi.errors import AbiError as AbiError
    from kernelabi.errors import AbiWarning as AbiWarning
    from kernelabi.errors import CompileError as CompileError
    from kernelabi.errors import DeviceFault as DeviceFault
    from kernelabi.errors import DeviceOnlyError as DeviceOnlyError
    from kernelabi.errors import DriverError as DriverError
    from kernelabi.errors import Error as Error
    from kernelabi.errors import LaunchError as LaunchError
    from kernelabi.errors import LintWarning as LintWarning
    from kernelabi.errors import TableError as TableError
    from kernelabi.errors import UnsupportedError as UnsupportedError
    from kernelabi.guard import guard as guard
    from kernelabi.runtime.device import Device as Device
    from kernelabi.runtime.device import device as device
    from kernelabi.runtime.device import gpu_count as gpu_count
    from kernelabi.runtime.device import synchronize as synchronize
    from kernelabi.runtime.launch.config import LaunchConfig as LaunchConfig
    from kernelabi.runtime.launch.kernel import Kernel as Kernel
    from kernelabi.runtime.memory.arrays import DeviceArray as DeviceArray
    from kernelabi.runtime.memory.arrays import to_device as to_device
    from kernelabi.runtime.memory.arrays import view as view
    from kernelabi.runtime.memory.creation import empty as empty
    from kernelabi.runtime.memory.creation import empty_like as empty_like
    from kernelabi.runtime.memory.creation import full as full
    from kernelabi.runtime.memory.creation import zeros as zeros
    from kernelabi.runtime.memory.creation import zeros_like as zeros_like
    from kernelabi.runtime.memory.textures import Surface as Surface
    from kernelabi.runtime.memory.textures import Texture as Texture
    from kernelabi.runtime.modules.bindings import verify_bindings as verify_bindings
    from kernelabi.runtime.modules.module import Module as Module
    from kernelabi.runtime.modules.python_kernel import kernel as kernel
    from kernelabi.runtime.streams import Event as Event
    from kernelabi.runtime.streams import Graph as Graph
    from kernelabi.runtime.streams import Stream as Stream
    from kernelabi.runtime.timing import timer as timer
    from kernelabi.stubs import atomic as atomic
    from kernelabi.stubs import block as block
    from kernelabi.stubs import warp as warp
    from kernelabi.stubs.intrinsics import bitcast as bitcast
    from kernelabi.stubs.intrinsics import block_dim as block_dim
    from kernelabi.stubs.intrinsics import block_idx as block_idx
    from kernelabi.stubs.intrinsics import cast as cast
    from kernelabi.stubs.intrinsics import function as function
    from kernelabi.stubs.intrinsics import global_id as global_id
    from kernelabi.stubs.intrinsics import global_size as global_size
    from kernelabi.stubs.intrinsics import grid_dim as grid_dim
    from kernelabi.stubs.intrinsics import grid_sync as grid_sync
    from kernelabi.stubs.intrinsics import index as index
    from kernelabi.stubs.intrinsics import lane_id as lane_id
    from kernelabi.stubs.intrinsics import local as local
    from kernelabi.stubs.intrinsics import shared as shared
    from kernelabi.stubs.intrinsics import syncthreads as syncthreads
    from kernelabi.stubs.intrinsics import thread_idx as thread_idx
    from kernelabi.stubs.intrinsics import threadfence as threadfence
    from kernelabi.stubs.intrinsics import warp_size as warp_size
    from kernelabi.stubs.matrices import Mat2 as Mat2
    from kernelabi.stubs.matrices import Mat3 as Mat3
    from kernelabi.stubs.matrices import Mat4 as Mat4
    from kernelabi.stubs.matrices import Quat as Quat
    from kernelabi.stubs.parameters import ConstExpr as ConstExpr
    from kernelabi.stubs.parameters import MutPtr as MutPtr
    from kernelabi.stubs.parameters import MutRef as MutRef
    from kernelabi.stubs.parameters import MutSlice as MutSlice
    from kernelabi.stubs.parameters import MutSlice1D as MutSlice1D
    from kernelabi.stubs.parameters import MutSlice2D as MutSlice2D
    from kernelabi.stubs.parameters import MutSlice3D as MutSlice3D
    from kernelabi.stubs.parameters import MutSlice4D as MutSlice4D
    from kernelabi.stubs.parameters import MutThreadSlice as MutThreadSlice
    from kernelabi.stubs.parameters import Ptr as Ptr
    from kernelabi.stubs.parameters import Record as Record
    from kernelabi.stubs.parameters import Ref as Ref
    from kernelabi.stubs.parameters import SharedSlice as SharedSlice
    from kernelabi.stubs.parameters import Slice as Slice
    from kernelabi.stubs.parameters import Slice1D as Slice1D
    from kernelabi.stubs.parameters import Slice2D as Slice2D
    from kernelabi.stubs.parameters import Slice3D as Slice3D
    from kernelabi.stubs.parameters import Slice4D as Slice4D
    from kernelabi.stubs.scalars import Float as Float
    from kernelabi.stubs.scalars import Integer as Integer
    from kernelabi.stubs.scalars import Number as Number
    from kernelabi.stubs.scalars import bf16 as bf16
    from kernelabi.stubs.scalars import c64 as c64
    from kernelabi.stubs.scalars import c128 as c128
    from kernelabi.stubs.scalars import f16 as f16
    from kernelabi.stubs.scalars import f32 as f32
    from kernelabi.stubs.scalars import f64 as f64
    from kernelabi.stubs.scalars import i8 as i8
    from kernelabi.stubs.scalars import i16 as i16
    from kernelabi.stubs.scalars import i32 as i32
    from kernelabi.stubs.scalars import i64 as i64
    from kernelabi.stubs.scalars import u8 as u8
    from kernelabi.stubs.scalars import u16 as u16
    from kernelabi.stubs.scalars import u32 as u32
    from kernelabi.stubs.scalars import u64 as u64
    from kernelabi.stubs.structs import FixedArray as FixedArray
    from kernelabi.stubs.structs import Struct as Struct
    from kernelabi.stubs.structs import Union as Union
    from kernelabi.stubs.structs import Vec2 as Vec2
    from kernelabi.stubs.structs import Vec3 as Vec3
    from kernelabi.stubs.structs import Vec4 as Vec4
    from kernelabi.stubs.structs import dtype as dtype
    from kernelabi.stubs.variables import Constant as Constant
    from kernelabi.stubs.variables import Global as Global

# The names that each module exports. An empty list exports the module itself.
_EXPORTS = {
    "abi.waiver": ["reinterpret"],
    "driver": [],
    "errors": [
        "AbiError",
        "AbiWarning",
        "CompileError",
        "DeviceFault",
        "DeviceOnlyError",
        "DriverError",
        "Error",
        "LaunchError",
        "LintWarning",
        "TableError",
        "UnsupportedError",
    ],
    "guard": [],
    "lang.typesystem.annotations": ["dtype"],
    "lang.atomic": [],
    "lang.cells": ["FixedArray"],
    "lang.functions": ["function"],
    "lang.intrinsics": [
        "bitcast",
        "block_dim",
        "block_idx",
        "cast",
        "global_id",
        "global_size",
        "grid_dim",
        "grid_sync",
        "index",
        "lane_id",
        "local",
        "shared",
        "syncthreads",
        "thread_idx",
        "threadfence",
        "warp_size",
    ],
    "lang.typesystem.parameters": [
        "ConstExpr",
        "MutPtr",
        "MutRef",
        "MutSlice",
        "MutSlice1D",
        "MutSlice2D",
        "MutSlice3D",
        "MutSlice4D",
        "MutThreadSlice",
        "Ptr",
        "Record",
        "Ref",
        "SharedSlice",
        "Slice",
        "Slice1D",
        "Slice2D",
        "Slice3D",
        "Slice4D",
    ],
    "lang.typesystem.scalars": [
        "Float",
        "Integer",
        "Number",
        "bf16",
        "c64",
        "c128",
        "f16",
        "f32",
        "f64",
        "i8",
        "i16",
        "i32",
        "i64",
        "u8",
        "u16",
        "u32",
        "u64",
    ],
    "lang.structs": ["Struct", "Union"],
    "lang.vectors": ["Vec2", "Vec3", "Vec4"],
    "math": [],
    "random": [],
    "runtime.memory.arrays": ["DeviceArray", "to_device", "view"],
    "runtime.memory.creation": ["empty", "empty_like", "full", "zeros", "zeros_like"],
    "runtime.memory.textures": ["Surface", "Texture"],
    "runtime.modules.bindings": ["verify_bindings"],
    "runtime.launch.config": ["LaunchConfig"],
    "runtime.device": ["Device", "device", "gpu_count", "synchronize"],
    "runtime.launch.kernel": ["Kernel"],
    "runtime.modules.module": ["Module"],
    "runtime.modules.module_arrays": ["Constant", "Global"],
    "runtime.modules.python_kernel": ["kernel"],
    "runtime.streams": ["Event", "Graph", "Stream"],
    "runtime.timing": ["timer"],
    "stdlib.block": [],
    "stdlib.matrices": ["Mat2", "Mat3", "Mat4"],
    "stdlib.quaternions": ["Quat"],
    "stdlib.warp": [],
}
_MODULE_OF = {
    name: module
    for module, names in _EXPORTS.items()
    for name in names or [module.rpartition(".")[2]]
}

if not TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any misspelt name
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'kernelabi' has no attribute {name!r}")
        with importlib.import_module("kernelabi.locks").without_forks():
            module = importlib.import_module(f"kernelabi.{_MODULE_OF[name]}")
        globals()[name] = getattr(module, name) if _EXPORTS[_MODULE_OF[name]] else module
        return globals()[name]

    def __dir__():
        return sorted(__all__)
