"""The base of `Constant` and `Global`, with what the compiler needs. The runtime does the rest."""

from __future__ import annotations

from typing import ClassVar, Literal

import numpy as np

from kernelabi.lang.typesystem import types

ARRAY_PREFIX = "__kernelabi_array"
ADDRESS_SUFFIX = "_address"  # This marks the variable that points at a Global.
MAX_BYTES = {"const": 64 * 1024, "shared": 48 * 1024, "local": 512 * 1024}  # Statically allocated.


class DeviceVariable:
    _space: ClassVar[Literal["const", "global"]]
    _initial: np.ndarray
    _element: types.Type

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array that it was made from."""
        return tuple(self._initial.shape)

    @property
    def _is_embedded(self) -> bool:
        """Whether the data goes into the code that a launch loads. A large Global stays out."""
        return self._initial.nbytes <= MAX_BYTES["const"]

    def __len__(self) -> int:
        return len(self._initial)
