"""Decides how an instance of a C++ kernel template joins its module.

Each loaded image has its own copy of every variable, and its own addresses of functions. An
instance that uses neither can stay in the image that it was compiled in, so n instances cost n
small compiles. Any other must share an image with the module's kernels, which is rebuilt to hold
it.
"""

from __future__ import annotations

import re

from kernelabi.amd.code_object import CodeObject
from kernelabi.binaries.files import Binary
from kernelabi.ptx import link, syntax
from kernelabi.runtime.image import Image

# Strings, tables of the maths library and our canaries, which no kernel changes.
_LITERALS = ("__kernelabi_", "$", "__unnamed", "__cudart_")
_INDIRECT_CALL = re.compile(r"\.call(prototype|targets)\b")
_ADDRESS_TAKEN = re.compile(r"\bmov\.[bu]64\s+[^,]+,\s*([\w$]+)")


def is_self_contained(image: Image, entry: str) -> bool:
    """Whether a kernel can exchange nothing with others but through its arguments' data."""
    if not image.has_ptx:  # Machine code does not show what a kernel reaches.
        return False
    module, text = image.parsed, link.extract(image.ptx, [entry])
    reached = link.reached_names(image.ptx, [entry])
    return not (
        any(_is_state(module.variables[name]) for name in reached & module.variables.keys())
        or _INDIRECT_CALL.search(text)
        or module.functions.keys() & _ADDRESS_TAKEN.findall(text)
    )


def carry_over(old: Image, new: Image) -> None:
    """Give a rebuilt image the values that its variables had, on each device that had loaded it."""
    rebuilt = _movable(new)
    symbols = [symbol for symbol, size in _movable(old).items() if rebuilt.get(symbol) == size]
    for device, program in old.programs.items():
        device.synchronize()
        for symbol in symbols:
            address, size = program.variable(symbol)
            device.copy(new.program(device).variable(symbol)[0], address, size, "on-device", None)
        device.synchronize()


def _movable(image: Image) -> dict[str, int]:
    """Gives each variable's size. One that starts with addresses in its program cannot move."""
    if isinstance(image.code, Binary) and not image.has_ptx:
        code = CodeObject(image.code.artifacts[0].data, image.code.name)
        own = (name for name in code.variables if not name.startswith("__"))
        return {name: code.variables[name].size for name in own if code.is_plain_data(name)}
    return {
        symbol: variable.size
        for symbol, variable in image.parsed.variables.items()
        if _is_state(variable) and variable.linkage != "extern" and not variable.references
    }


def _is_state(variable: syntax.Variable) -> bool:
    return variable.space in ("global", "const") and not variable.name.startswith(_LITERALS)
