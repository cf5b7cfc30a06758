"""`watch`, which a sanitized kernel calls before each access, and the report of undefined values.

It looks for races, records the access, and moves undefined bits between memory and the kernel's
shadow registers. An access outside every region is left to the kernel's own check, which faults.
The buffer has each lane's address, then each lane's bytes, then each lane's undefined bits.
"""

from __future__ import annotations

from ctypes import sizeof

from kernelabi.devices.cpu.support.access import ADDRESSES_BYTES, CELLS_BYTES, find_region
from kernelabi.devices.cpu.support.findings import (
    is_reported,
    report,
    sanitizer_of,
    state_of,
    thread_state,
)
from kernelabi.devices.cpu.support.order import synchronise
from kernelabi.devices.cpu.support.races import check_word
from kernelabi.devices.cpu.support.records import (
    ALL_LANES,
    IN_GLOBAL,
    IN_LOCAL,
    IN_SHARED,
    LANES,
    LOADS,
    STORES,
    STRONG,
    UNINITIALIZED,
    Block,
    Warp,
)
from kernelabi.devices.cpu.support.shadows import (
    LOADS_PLANE,
    OLDER_LOADS_PLANE,
    STORES_PLANE,
    begin_copy,
    plane,
    provide,
)
from kernelabi.devices.cpu.support.watched import (
    ASYNC,
    BYTES,
    COMPARES,
    EXCHANGES,
    FROM_SHUFFLE,
    HAS_UNDEFINED,
    IN_LIBRARY,
    NONCOHERENT,
    OF_MATRIX,
    ORIGIN_BYTES,
    PADDING,
    RESULT,
    SITE_SHIFT,
    SITES,
    THREAD_SHIFT,
    THREADS,
    TIME_SHIFT,
    UNCHECKED,
    VOLATILE,
    BitsOrigin,
    WarpAccess,
)
from kernelabi.native.language import (
    U8,
    U32,
    WORD,
    Words,
    address_of,
    memcpy,
    memset,
    reserve,
    trailing_zeros,
)

_ACCESS_BYTES = sizeof(WarpAccess)
_UNUSUAL = STRONG | ASYNC | UNCHECKED | HAS_UNDEFINED
_ALL_DEFINED = 0xFFFFFFFF


def watch(
    block: Block, warp: Warp, site: int, mask: int, buffer: Words, size: int, mode: int, bytes: int
) -> int:
    """Returns whether a load found undefined bits, which are then in the buffer.

    `bytes` has a bit for each byte. For a load they are the ones that the kernel uses. For a store
    they are the ones that it computed, and did not merely copy.
    """
    access = WarpAccess.at(reserve(_ACCESS_BYTES))
    access.block, access.warp, access.site, access.buffer = block, warp, site, buffer
    access.mask, access.size, access.bytes, access.has_undefined = mask, size, bytes, 0
    is_whole = mode & STORES or bytes & (1 << size) - 1 == (1 << size) - 1
    while mask and not sanitizer_of(block).is_exhausted:
        lane = trailing_zeros(mask)
        access.mode = mode
        if not _locate(access, lane):
            mask &= mask - 1
        elif size >= 4 and is_whole and not mode & _UNUSUAL:
            mask = _watch_words(access, mask)
        else:
            _watch_lane(access, lane)
            mask &= mask - 1
    return access.has_undefined


def _locate(access: WarpAccess, lane: int) -> int:
    """Find a lane's region. Returns 0 if it has none to watch, or is in local memory."""
    block, size, address = access.block, access.size, access.buffer[lane]
    grid, state, shift = block.grid, state_of(block), 0
    if address & size - 1:
        return 0
    if not access.mode & (IN_SHARED | IN_GLOBAL):
        offset = address - access.warp.local - lane * grid.local_stride
        if 0 <= offset <= grid.local_bytes - size:
            access.mode |= IN_LOCAL
            before = (access.warp.first_thread + lane) * grid.local_bytes
            _follow_bits(
                access, lane, U8.at(address_of(state.local_defined) + before + offset), offset
            )
        elif 0 <= address - block.window < grid.window_bytes:
            access.mode |= IN_SHARED
            shift = block.window
    if access.mode & IN_LOCAL:
        return 0
    address -= shift
    table, count = grid.regions, grid.region_count
    if access.mode & IN_SHARED:
        table, count = state.shared_regions, grid.shared_region_count
    # A site keeps its region's place in the table, which an allocation may since have changed.
    region = find_region(table, count, state.site_regions[access.site], address, size)
    if not region or not region.writable or not provide(sanitizer_of(block), region):
        return 0
    state.site_regions[access.site] = address_of(region) - table
    access.region, access.low = region, region.low + shift
    access.floor = (
        state.synced << TIME_SHIFT if access.mode & IN_SHARED else sanitizer_of(block).floor
    )
    return 1


def _watch_words(access: WarpAccess, mask: int) -> int:
    if access.size == 4:
        if mask == ALL_LANES and not access.region.undefined and _watch_row(access):
            return 0
        if access.mode & STORES:
            return _watch_words_inline(access, mask, 4, 1)
        return _watch_words_inline(access, mask, 4, 0)
    return _watch_words_inline(access, mask, access.size, access.mode & STORES)


def _first_record(access: WarpAccess) -> int:
    """The record of the first lane's access of a whole word."""
    first = state_of(access.block).time << TIME_SHIFT | access.warp.first_thread << THREAD_SHIFT
    return first | (access.site & SITES) << SITE_SHIFT | BYTES


def _watch_row(access: WarpAccess) -> int:
    """Serve a whole warp at once, if its words are adjacent and only their own lanes know them."""
    region, buffer, floor = access.region, access.buffer, access.floor
    offset, first = buffer[0] - access.low, _first_record(access)
    if offset > region.high - region.low - 4 * LANES:
        return 0
    written = Words.at(address_of(plane(region, STORES_PLANE)) + 2 * offset)
    read = Words.at(address_of(plane(region, LOADS_PLANE)) + 2 * offset)
    older = Words.at(address_of(plane(region, OLDER_LOADS_PLANE)) + 2 * offset)
    scattered = old = 0
    for lane in range(LANES):
        scattered |= buffer[lane] - 4 * lane ^ buffer[0]
        old |= floor - 1 - written[lane]  # this goes negative at a recent record
    own, stores = 0, access.mode & STORES
    for lane in range(LANES if stores else 0):
        own |= (read[lane] ^ first + (lane << THREAD_SHIFT)) >> THREAD_SHIFT
    # A store may follow its own lane's load, and then only the load before that matters.
    earlier = older if stores and not own else read
    for lane in range(LANES):
        old |= floor - 1 - earlier[lane]
    if scattered or old < 0:
        return 0
    records = written if stores else read
    for lane in range(LANES):
        records[lane] = first + (lane << THREAD_SHIFT)
    return 1


def _watch_words_inline(access: WarpAccess, mask: int, size: int, stores: int) -> int:
    """Serve lanes while they lie in the region. Returns those that are left.

    A word needs no closer look if it is defined, and its records are old or of this very thread.
    """
    region, low, floor, buffer = access.region, access.low, access.floor, access.buffer
    last, written = region.high - region.low - size, plane(region, STORES_PLANE)
    read, older = plane(region, LOADS_PLANE), plane(region, OLDER_LOADS_PLANE)
    defined = U32.at(address_of(region.defined) if region.undefined else 0)
    first = _first_record(access)
    # Aliasing is a conflict even with this thread's own store.
    may_alias = not stores and (access.mode & NONCOHERENT or sanitizer_of(access.block).parameters)
    own_bits = 0 if may_alias else THREAD_SHIFT
    while mask:
        lane = trailing_zeros(mask)
        offset = buffer[lane] - low
        if offset & size - 1 or not 0 <= offset <= last:
            break
        mine = first + (lane << THREAD_SHIFT)
        for word in range(offset // 4, (offset + size) // 4):
            store, load = written[word], read[word]
            is_others = load >= floor and (load ^ mine) >> THREAD_SHIFT
            is_unclear = store >= floor and (store ^ mine) >> own_bits
            if stores:
                is_unclear = is_unclear or is_others or (load >= floor and older[word] >= floor)
            elif defined:
                is_unclear = is_unclear or defined[word] != _ALL_DEFINED
            if is_unclear:
                _watch_lane(access, lane)
                break
            if stores:
                written[word] = mine
                if defined:
                    defined[word] = _ALL_DEFINED
            else:
                if is_others:
                    older[word] = load
                read[word] = mine
        mask &= mask - 1
    return mask


def _watch_lane(access: WarpAccess, lane: int) -> None:
    block, region, size, mode = access.block, access.region, access.size, access.mode
    thread, offset = access.warp.first_thread + lane, access.buffer[lane] - access.low
    cell = U8.at(address_of(access.buffer) + ADDRESSES_BYTES + lane * size)
    memory = U8.at(region.low + offset + (block.window if mode & IN_SHARED else 0))
    if mode & VOLATILE and mode & IN_SHARED:
        mode &= ~STRONG
    touched, changes = (1 << size) - 1, mode & LOADS
    if not mode & STORES:
        touched &= 0 if mode & UNCHECKED else access.bytes
    elif mode & COMPARES or not mode & LOADS:
        present = _present_bytes(access, lane, memory)
        for byte in range(size):
            changes |= present[byte] != cell[byte]
            if mode & COMPARES and not cell[byte]:
                touched &= ~(1 << byte)
    if mode & STRONG:
        synchronise(block, thread, address_of(memory), mode)
    touched <<= offset % 4
    for word in range(offset // 4, (offset + size + 3) // 4):
        if touched & BYTES:
            check_word(access, thread, offset, word, touched & BYTES, mode, changes)
        touched >>= 4
    if mode & ASYNC:
        records = address_of(plane(region, STORES_PLANE)) + offset // 4 * WORD
        begin_copy(block, thread, records, size // 4)
    bits = U8.at(address_of(region.defined) + offset if region.undefined else 0)
    _follow_bits(access, lane, bits, region.low + offset)


def _present_bytes(access: WarpAccess, lane: int, memory: U8) -> U8:
    """What a store replaces. Earlier lanes have been watched, but have yet to store."""
    record = plane(access.region, STORES_PLANE)[(access.buffer[lane] - access.low) // 4]
    other = (record >> THREAD_SHIFT & THREADS) - access.warp.first_thread
    is_earlier = 0 <= other < lane and access.mask >> other & 1
    if is_earlier and access.buffer[other] == access.buffer[lane]:
        return U8.at(address_of(access.buffer) + ADDRESSES_BYTES + other * access.size)
    return memory


def _follow_bits(access: WarpAccess, lane: int, defined: U8, address: int) -> None:
    """Move undefined bits to or from memory. `defined` is null where none is tracked."""
    block, size, mode = access.block, access.size, access.mode
    thread, cells = access.warp.first_thread + lane, address_of(access.buffer) + ADDRESSES_BYTES
    shadow = U8.at(cells + CELLS_BYTES + lane * size)
    if mode & HAS_UNDEFINED:
        _store_undefined(access, thread, shadow, defined)
        return
    if not defined:
        return
    some, every = 0, 0xFF
    is_trusted = mode & IN_LIBRARY and mode & IN_SHARED and not mode & OF_MATRIX
    if mode & LOADS and not mode & EXCHANGES and not is_trusted:
        for byte in range(size):
            if access.bytes >> byte & 1:
                some, every = some | defined[byte] ^ 0xFF, every & ~defined[byte]
    if mode & IN_LIBRARY and mode & STRONG and every != 0xFF:
        some = 0  # libcu++ builds an atomic of one or two bytes from those of the whole word
    if some:
        _note_origin(access, thread, address)
    if mode & STORES:
        if some and every == 0xFF:
            _report_undefined(block, access.site, thread, RESULT)
        memset(address_of(defined), 0xFF, size)
    elif some:
        if not access.has_undefined:
            access.has_undefined = 1
            memset(cells + CELLS_BYTES, 0, LANES * size)
        for byte in range(size):
            shadow[byte] = ~defined[byte]


def _store_undefined(access: WarpAccess, thread: int, shadow: U8, defined: U8) -> None:
    """A result is global memory that gets a computed value, or a copy of nothing at all."""
    state, computed, some, every = state_of(access.block), 0, 0, 0xFF
    for byte in range(access.size):
        some, every = some | shadow[byte], every & shadow[byte]
        computed |= shadow[byte] if access.bytes >> byte & 1 else 0
    is_result = not access.mode & (IN_SHARED | IN_LOCAL | PADDING) and (computed or every == 0xFF)
    is_result = is_result and not sanitizer_of(access.block).is_copy
    if is_result:
        _report_undefined(access.block, access.site, thread, RESULT)
    elif some:
        state.stored_at = (access.site & SITES) + 1
        origin = address_of(_origin_of(access.block, thread))
        memcpy(address_of(state.stored_origin), origin, ORIGIN_BYTES)
    if defined:
        for byte in range(access.size):
            defined[byte] = 0xFF if is_result else ~shadow[byte]


def _note_origin(access: WarpAccess, thread: int, address: int) -> None:
    """If the undefined bits were only copied to this memory, their first origin is kept."""
    state = state_of(access.block)
    origin = state.latest_origin
    origin.mode, origin.site = access.mode, access.site
    origin.address, origin.size = address, access.size
    if not access.mode & IN_LOCAL:
        store = plane(access.region, STORES_PLANE)[(address - access.region.low) // 4]
        if store and (store >> SITE_SHIFT & SITES) + 1 == state.stored_at:
            memcpy(address_of(origin), address_of(state.stored_origin), ORIGIN_BYTES)
    memcpy(address_of(thread_state(access.block, thread)), address_of(origin), ORIGIN_BYTES)
    state.is_dirty = 1


def _origin_of(block: Block, thread: int) -> BitsOrigin:
    own = BitsOrigin.at(address_of(thread_state(block, thread)))
    return own if own.mode else state_of(block).latest_origin


def note_absent_source(block: Block, warp: Warp, site: int, mask: int) -> int:
    """These lanes have shuffled from a lane that did not take part."""
    state = state_of(block)
    state.latest_origin.mode, state.latest_origin.site, state.is_dirty = FROM_SHUFFLE, site, 1
    while mask:
        own = address_of(thread_state(block, warp.first_thread + trailing_zeros(mask)))
        memcpy(own, address_of(state.latest_origin), ORIGIN_BYTES)
        mask &= mask - 1
    return 0


def use_undefined(block: Block, warp: Warp, site: int, mask: int, use: int) -> int:
    _report_undefined(block, site, warp.first_thread + trailing_zeros(mask), use)
    return 0


def _report_undefined(block: Block, site: int, thread: int, use: int) -> None:
    """One origin is one finding, however many uses follow from it."""
    origin, finding = _origin_of(block, thread), sanitizer_of(block).finding
    if not is_reported(block, UNINITIALIZED, origin.site, 0):
        finding.address, finding.size, finding.mode = origin.address, origin.size, origin.mode
        finding.other_site, finding.use = site, use
        report(block, UNINITIALIZED, origin.site, 0, thread)
