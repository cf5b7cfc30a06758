"""Exchanges within a warp. Every lane that `mask` names must make the same call."""

# mypy: disable-error-code="empty-body"

from kernelabi.lang.intrinsics import T, device_only

__all__ = ["all", "any", "ballot", "shuffle", "shuffle_down", "shuffle_up", "shuffle_xor", "sync"]

ALL_LANES = 0xFFFFFFFF  # It also stands for all the lanes of a wider warp.


@device_only
def shuffle(value: T, lane: int, mask: int = ALL_LANES) -> T:
    """The `value` of another lane."""


@device_only
def shuffle_up(value: T, delta: int, mask: int = ALL_LANES) -> T:
    """The `value` of the lane `delta` below, or else this lane's own."""


@device_only
def shuffle_down(value: T, delta: int, mask: int = ALL_LANES) -> T:
    """The `value` of the lane `delta` above, or else this lane's own."""


@device_only
def shuffle_xor(value: T, lane_mask: int, mask: int = ALL_LANES) -> T:
    """The `value` of lane `lane_id() ^ lane_mask`."""


@device_only
def ballot(predicate: bool, mask: int = ALL_LANES) -> int:
    """A bit for each lane whose `predicate` holds: a `u32`, or a `u64` if a warp has 64 lanes."""


@device_only
def any(predicate: bool, mask: int = ALL_LANES) -> bool:
    """Whether `predicate` holds in some lane."""


@device_only
def all(predicate: bool, mask: int = ALL_LANES) -> bool:
    """Whether `predicate` holds in every lane."""


@device_only
def sync(mask: int = ALL_LANES) -> None:
    """Wait for the other lanes, and see what they wrote."""
