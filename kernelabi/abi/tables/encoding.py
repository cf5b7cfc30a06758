"""Signatures and variables as the JSON that tables store.

A kind is stored as its `stored_name` and its fields by name. Each field's type needs an entry in
`_CODECS`, which is checked on import. Bad input raises ValueError, TypeError or KeyError.
"""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import typelayout
from kernelabi.abi import index_space
from kernelabi.abi.kinds import KINDS, OPTIONAL, Kind, Parameter
from kernelabi.abi.signature import LaunchLimits, Signature, VariableDeclaration

T = TypeVar("T")
Json = dict[str, Any]

_OPTIONAL_LIMITS: Json = {"index_ndim": None, "cooperative": False}  # Stored only if they are set.


def encode_signature(signature: Signature, seed: int) -> Json:
    return {
        "name": signature.name,
        "entry": signature.entry,
        "seed": seed,
        "hashes": _hashes(signature.parameters, seed),
        "parameters": _encode_parameters(signature.parameters),
        "limits": _encode_limits(signature.limits),
    }


def decode_signature(stored: Json) -> Signature:
    parameters = _decode_parameters(stored["parameters"])
    if stored["hashes"] != _hashes(parameters, _exactly(int, stored["seed"])):
        raise ValueError("its hashes are not those of its layouts")
    return Signature(
        _exactly(str, stored["name"]),
        _exactly(str, stored["entry"]),
        parameters,
        _decode_limits(stored["limits"]),
    )


def encode_variable(variable: VariableDeclaration, seed: int) -> Json:
    return {
        "name": variable.name,
        "symbol": variable.symbol,
        "space": variable.space,
        "seed": seed,
        "hash": typelayout.hash_type_graph(variable.layout, seed),
        "layout": _encode_layout(variable.layout),
    }


def decode_variable(stored: Json) -> VariableDeclaration:
    layout = _decode_layout(stored["layout"])
    if stored["hash"] != typelayout.hash_type_graph(layout, _exactly(int, stored["seed"])):
        raise ValueError("its hash is not that of its layout")
    name, symbol = _exactly(str, stored["name"]), _exactly(str, stored["symbol"])
    return VariableDeclaration(name, symbol, stored["space"], layout)


def encode_kind(kind: Kind) -> Json:
    stored: Json = {"kind": kind.stored_name}
    for name, codec, is_optional in _FIELDS[kind.stored_name]:
        if (value := getattr(kind, name)) or not is_optional:
            stored[name] = codec.encode(value)
    return stored


def decode_kind(stored: Json) -> Kind:
    fields = {
        name: codec.decode(stored[name])
        for name, codec, is_optional in _FIELDS[stored["kind"]]
        if name in stored or not is_optional
    }
    return KINDS[stored["kind"]](**fields)


def stored_fields(kind: type[Kind]) -> Iterator[tuple[str, _Codec, bool]]:
    """Yield each field's name, its codec, and whether it is optional."""
    for field in dataclasses.fields(kind):
        if field.type not in _CODECS:
            raise TypeError(
                f"Tables cannot store `{kind.__name__}.{field.name}: {field.type}`. Give it one of "
                f"the types {', '.join(_CODECS)}, or add a codec to `_CODECS` in {__name__}."
            )
        yield field.name, _CODECS[str(field.type)], field.metadata == OPTIONAL


def _hashes(parameters: tuple[Parameter, ...], seed: int) -> list[int]:
    return [typelayout.hash_type_graph(parameter.kind.layout, seed) for parameter in parameters]


def _encode_parameters(parameters: tuple[Parameter, ...]) -> list[Json]:
    return [{"name": p.name, "takes": encode_kind(p.kind)} for p in parameters]


def _decode_parameters(stored: list[Json]) -> tuple[Parameter, ...]:
    return tuple(Parameter(_exactly(str, p["name"]), decode_kind(p["takes"])) for p in stored)


def _encode_limits(limits: LaunchLimits) -> Json:
    given = dataclasses.asdict(limits).items()
    return {name: value for name, value in given if value or name not in _OPTIONAL_LIMITS}


def _decode_limits(given: Json) -> LaunchLimits:
    stored = _OPTIONAL_LIMITS | given
    if stored["index_ndim"] not in (None, *range(1, index_space.MAX_AXES + 1)):
        raise ValueError("its index space has too few or too many axes")
    counts = {
        name: None if stored[name] is None else _exactly(int, stored[name])
        for name in ("max_threads", "grid_ndim", "block_ndim", "index_ndim")
    }
    block = None
    if stored["block"] is not None:
        x, y, z = (_exactly(int, extent) for extent in stored["block"])
        block = (x, y, z)
    collective, cooperative = (_exactly(bool, stored[key]) for key in ("collective", "cooperative"))
    return LaunchLimits(block=block, collective=collective, cooperative=cooperative, **counts)


def _encode_layout(layout: typelayout.Layout) -> object:
    return json.loads(typelayout.dumps(layout))


def _decode_layout(stored: object) -> typelayout.Layout:
    return _load_layout(json.dumps(stored))


# The kernels of a project share most of their types.
_load_layout = functools.lru_cache(maxsize=256)(typelayout.loads)


def _exactly(expected: type[T], value: object) -> T:
    if type(value) is not expected:
        raise TypeError(f"{type(value).__name__} where {expected.__name__} belongs")
    return value


class _Codec(NamedTuple):
    encode: Callable[[Any], object]
    decode: Callable[[Any], object]


_CODECS = {
    "Layout": _Codec(_encode_layout, _decode_layout),
    "tuple[Parameter, ...]": _Codec(_encode_parameters, _decode_parameters),
    "bytes": _Codec(bytes.hex, bytes.fromhex),
    **{t.__name__: _Codec(t, functools.partial(_exactly, t)) for t in (bool, int, str)},
}
_FIELDS = {name: list(stored_fields(kind)) for name, kind in KINDS.items()}
