"""Writes kernel signatures as `bind` declarations."""

from __future__ import annotations

from collections.abc import Sequence

from kernelabi.abi import kinds
from kernelabi.abi.kinds import Kind, Parameter
from kernelabi.abi.signature import Signature
from kernelabi.abi.verify import textures
from kernelabi.tools.bindings import names
from kernelabi.tools.bindings.classes import Classes
from typelayout import Opaque

_NAMES = {
    kinds.ConstExprKind: "ConstExpr",
    kinds.PointerKind: "Ptr",
    kinds.RefKind: "Ref",
    kinds.SharedSliceKind: "SharedSlice",
    kinds.SliceKind: "Slice",
    kinds.StridedSliceKind: "Slice1D",
    kinds.ThreadSliceKind: "ThreadSlice",
}


def declaration(name: str, lookup: str, signature: Signature, classes: Classes) -> str:
    """Declares the Python function `name` for the kernel that the module calls `lookup`."""
    parameters = _parameters(signature.parameters, classes, name, reserved=())
    decorator = "@module.bind" + (f"({names.quoted(lookup)})" if lookup != name else "")
    return f"{decorator}\n{names.listed(f'def {name}(', parameters, ') -> None: ...')}"


def obstacle(signature: Signature) -> str | None:
    """Says why a kernel cannot be declared, or returns None if it can."""
    for parameter in signature.parameters:
        if isinstance(parameter.kind, kinds.UndescribedKind):
            return f"`{parameter.name}` cannot be verified: {parameter.kind.reason}"
    return None


def _parameters(
    parameters: Sequence[Parameter], classes: Classes, owner: str, reserved: Sequence[str]
) -> list[str]:
    identifiers = names.python_names([parameter.name for parameter in parameters], reserved)
    return [
        f"{name}: {_annotation(parameter.kind, classes, f'{owner}_{name}')}"
        for name, parameter in zip(identifiers, parameters, strict=True)
    ]


def _annotation(kind: Kind, classes: Classes, suggestion: str) -> str:
    match kind:
        case kinds.StringKind():
            return "str"
        case kinds.ValueKind() if noun := textures.noun_of(kind):
            return f"ka.{noun.title()}"
        case kinds.ValueKind():
            return classes.annotation(kind.element, suggestion).text
        case kinds.FunctionKind():
            return "ka.ConstExpr[Callable[..., object]]"
        case kinds.DataclassKind():
            return classes.dataclass(kind, _parameters(kind.members, classes, kind.name, ["ka"]))
    assert isinstance(kind, kinds.ArrayKind | kinds.SharedSliceKind | kinds.ConstExprKind)
    is_void = isinstance(kind.element, Opaque) or not kind.element.size
    element = "None" if is_void else classes.annotation(kind.element, suggestion).text
    axes = f"{kind.ndim}D" if isinstance(kind, kinds.SliceKind) and kind.ndim > 1 else ""
    mutable = "Mut" if isinstance(kind, kinds.ArrayKind) and kind.mutable else ""
    return f"ka.{mutable}{_NAMES[type(kind)]}{axes}[{element}]"
