"""An array that is not in C order, of which a kernel gets only the first address.

Real kernels often take the strides as further arguments, and an unedited program cannot say so.
The launch's other arguments are therefore the evidence.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from kernelabi.abi import fixes
from kernelabi.abi.arrays import ArrayView, c_strides
from kernelabi.abi.site import Site

_NAME_OF_A_STRIDE = re.compile(r"stride|pitch|step|^ld.?$|^ld_|^inc.?$", re.IGNORECASE)


class Neighbour(NamedTuple):
    """An argument of the same launch."""

    name: str  # of its parameter
    integers: Sequence[int]  # its value, or those of its members
    view: ArrayView | None


def check(view: ArrayView, neighbours: Sequence[Neighbour], site: Site) -> None:
    """Pass if the kernel is told the strides, refuse if it cannot be, and else warn."""
    telling = telling_strides(view)
    named = [each for each in neighbours if _NAME_OF_A_STRIDE.search(each.name)]
    if any(telling.intersection(each.integers) for each in named):
        return
    layout = f"shape {view.shape}, strides {view.strides}"
    fix = fixes.copy(view, site, "Pass a copy in C order, or give the kernel the strides.")
    # A number that is one of the array's extents was hardly meant as its stride.
    unexplained = {n for each in neighbours for n in each.integers} - {view.size, *view.shape}
    if _has_no_gaps(view):
        twins = [each.name for each in neighbours if _is_twin_in_c_order(each.view, view)]
        if twins and not named:
            raise site.refusal(
                f"It is transposed in memory ({layout}) and `{twins[0]}`, of the same shape, is "
                "not, so the kernel would pair the wrong elements.",
                fix,
            )
        site.warn(f"it is not in C order ({layout}), so the kernel sees it transposed.")
    elif any(each.view for each in named) or unexplained & telling:
        site.warn(f"it is not contiguous ({layout}), so the kernel must step over its gaps.")
    else:
        raise site.refusal(
            f"It is not contiguous, and no argument tells the kernel to skip its gaps: {layout}.",
            fix,
        )


def telling_strides(view: ArrayView) -> set[int]:
    """The strides that differ from those of C order, both in bytes and in elements."""
    size = view.element.size
    axes = zip(view.shape, view.strides, c_strides(view.shape, size), strict=True)
    odd = {stride for length, stride, usual in axes if length > 1 and stride != usual}
    return odd | {stride // size for stride in odd if stride % size == 0}


def _has_no_gaps(view: ArrayView) -> bool:
    axes = sorted(zip(view.strides, view.shape, strict=True), reverse=True)
    strides, shape = zip(*axes, strict=True)
    return view._replace(shape=shape, strides=strides).is_contiguous()


def _is_twin_in_c_order(other: ArrayView | None, view: ArrayView) -> bool:
    return other is not None and other.shape == view.shape and other.is_contiguous()
