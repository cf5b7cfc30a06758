"""Control flow under masks.

Each block has a mask of the lanes that wait at it. A block hands its lanes to its successors, and
control passes to the earliest block that may have some; if that has none, to the next. Where no
lane can be left behind, all of this folds to an ordinary branch.
"""

from __future__ import annotations

from kernelabi.devices.cpu.code import BasicBlock, members, union
from kernelabi.devices.cpu.emission.context import DONE, FunctionContext
from kernelabi.native.ir import U32, IrValue


def begin_block(context: FunctionContext, block: BasicBlock) -> None:
    code = context.code
    context.current = block
    skip = code.label()
    code.place(f"check{block.index}")
    code.branch(context.mask.ne(0), f"run{block.index}", skip)
    code.place(skip)
    leave(context)
    code.place(f"run{block.index}")


def end_block(context: FunctionContext) -> None:
    code, block, mask = context.code, context.current, context.mask
    if not block.condition:
        return _send(context, [(block.taken, mask)])
    condition = context.read(block.condition)
    if condition.varying:
        taken = mask & condition.ballot()
        return _send(context, [(block.taken, taken), (block.otherwise, mask ^ taken)])
    labels = code.label(), code.label()
    code.branch(condition, *labels)
    for label, target in zip(labels, (block.taken, block.otherwise), strict=True):
        code.place(label)
        _send(context, [(target, mask)])
    return None


def leave(context: FunctionContext) -> None:
    """Go on without the lanes that are running."""
    _send(context, [])


def narrow(context: FunctionContext, lanes: IrValue) -> None:
    """Go on with only some of the running lanes, as the others have ended."""
    code = context.code
    none, some = code.label(), code.label()
    code.store(context.mask_slot(context.current.index), lanes)
    code.branch(lanes.ne(0), some, none)
    code.place(none)
    leave(context)
    code.place(some)


def clear_masks(context: FunctionContext, blocks: int) -> None:
    for index in members(blocks):
        context.code.store(context.mask_slot(index), context.code.constant(0, U32))


def _send(context: FunctionContext, moves: list[tuple[BasicBlock | None, IrValue]]) -> None:
    code = context.code
    targets = [(target.index, lanes) for target, lanes in moves if target]
    for index, lanes in targets:
        slot = context.mask_slot(index)
        code.store(slot, lanes | code.load(slot, U32) if context.frontier >> index & 1 else lanes)
    waiting = context.frontier | union(1 << index for index, _ in targets)
    if not waiting:
        return code.jump(DONE)
    first = next(members(waiting))
    clear_masks(context, context.analysed.divergence.frontiers[first] & ~waiting)
    has_lanes = len(moves) == 1 and [index for index, _ in targets] == [first]
    return code.jump(f"run{first}" if has_lanes else f"check{first}")
