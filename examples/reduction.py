"""A sum for any number type: along the grid, then across each warp, then across the block."""

from typing import TypeVar

import numpy as np

import kernelabi as ka

T = TypeVar("T", bound=ka.Number)

BLOCK = 256


@ka.function(device_only=True)
def warp_total(value: T) -> T:
    for distance in (32, 16, 8, 4, 2, 1):
        if distance < ka.warp_size:
            value += ka.warp.shuffle_xor(value, distance)
    return value


@ka.kernel(max_threads=BLOCK, block_ndim=1)
def add_up(x: ka.Slice[T], total: ka.MutSlice[T]) -> None:
    own = 0  # becomes a T, once a T is added to it
    for i in range(ka.global_id(), len(x), ka.global_size()):
        own += x[i]

    by_warp = ka.shared(BLOCK // ka.warp_size, T)
    warp = ka.thread_idx.x // ka.warp_size
    own = warp_total(own)
    if ka.lane_id() == 0:
        by_warp[warp] = own
    ka.syncthreads()

    if warp == 0:
        own = warp_total(by_warp[ka.lane_id()] if ka.lane_id() < len(by_warp) else 0)
        if ka.lane_id() == 0:
            ka.atomic.add(total, 0, own)


def show(dtype: type[np.number]) -> None:
    x, total = np.arange(1_000_000, dtype=dtype), np.zeros(1, dtype)
    add_up[64, BLOCK](x, total)
    assert total[0] == x.sum()
    print(f"{add_up.specialize(dtype).signature.name}: {total[0]}")


def main() -> None:
    show(np.int64)
    show(np.float64)


if __name__ == "__main__":
    main()
