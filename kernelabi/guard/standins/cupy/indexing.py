"""Where indexing in CuPy differs from numpy's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


def for_numpy(index: Any, shape: Sequence[int]) -> Any:
    """numpy's index for CuPy's, which never gives a scalar and in which arrays wrap around."""
    if isinstance(index, str):
        return index
    parts = [_part(part) for part in (index if isinstance(index, tuple) else (index,))]
    if not any(part is ... for part in parts):
        parts.append(...)
    widths = [_axes_taken(part) for part in parts]
    axis = 0
    for place, (part, width) in enumerate(zip(parts, widths, strict=True)):
        is_numbers = isinstance(part, np.ndarray) and part.dtype.kind in "iu"
        if is_numbers and 0 <= axis < len(shape) and shape[axis]:
            parts[place] = np.asarray(part.astype(np.intp) % shape[axis])
        axis += len(shape) - sum(widths) if part is ... else width
    return tuple(parts)


def _part(part: Any) -> Any:
    if isinstance(part, list | tuple | range):
        return np.asarray(part, None if part else np.intp)
    return part


def _axes_taken(part: object) -> int:
    if isinstance(part, np.ndarray) and part.dtype.kind == "b":
        return part.ndim
    return 0 if part is None or part is ... or isinstance(part, bool | np.bool_) else 1
