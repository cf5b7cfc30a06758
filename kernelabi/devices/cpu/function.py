"""A kernel of the CPU device, as the runtime launches it.

A launch runs at once on the calling thread, under the device's lock, unless its stream is capturing
a graph. Its fault is kept for the next wait.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from kernelabi.devices import protocol
from kernelabi.devices.cpu.compiled import TranslatedKernel
from kernelabi.devices.cpu.execution import Execution, LaunchTemplate
from kernelabi.devices.cpu.memory import CpuMemory
from kernelabi.devices.cpu.sanitizer.watcher import Watcher
from kernelabi.devices.cpu.streams import Queue
from kernelabi.devices.cpu.support.scheduler import MAX_RESIDENT_THREADS
from kernelabi.devices.cpu.translation import KernelVariant
from kernelabi.errors import LaunchError
from kernelabi.native.ir import LANES
from kernelabi.ptx import syntax

MAX_THREADS = 1024
LARGE_GRID = 1 << 20  # a launch with at least this many threads optimises the kernel first
_VARIANTS = {
    each: (KernelVariant(each), KernelVariant(each, has_whole_rows=True)) for each in (False, True)
}


class CpuFunction:
    def __init__(
        self,
        entry: syntax.Function,
        kernel: TranslatedKernel,
        variable: Callable[[str], tuple[int, int]],
        memory: CpuMemory,
        queue: Queue,
    ) -> None:
        self._kernel, self._memory, self._queue = kernel, memory, queue
        self._variable = variable  # keeps the program, and with it the variables, alive
        limit = entry.directives.get("reqntid") or entry.directives.get("maxntid")
        self.max_threads = min(math.prod(limit), MAX_THREADS) if limit else MAX_THREADS
        # With this directive a launch counts clusters, and not blocks.
        counts_clusters = "blocksareclusters" in entry.directives
        self._cluster = entry.directives.get("reqnctapercluster", ()) if counts_clusters else ()
        manifest = kernel.manifest
        self.static_shared_bytes = sum(size for _, _, size in manifest.shared)
        self._addresses = [variable(name)[0] for name in manifest.globals]
        self._variants = {
            KernelVariant(): (kernel, LaunchTemplate(memory, manifest, self._addresses))
        }

    def best_block_size(self, shared_bytes: int) -> int:
        return min(protocol.LARGEST_CHOSEN_BLOCK, self.max_threads)

    def launch(self, launch: protocol.CheckedLaunch) -> None:
        if self._cluster:
            x, y, z = map(operator.mul, launch.grid, (*self._cluster, 1, 1))
            launch = launch._replace(grid=(x, y, z))
        if launch.cooperative and _threads(launch) > MAX_RESIDENT_THREADS:
            raise LaunchError(
                f"A cooperative launch on the CPU device has at most {MAX_RESIDENT_THREADS:,} "
                f"threads, not {_threads(launch):,}.\n\nFix: use fewer blocks, each with more work."
            )
        self._queue.submit(functools.partial(self._run, launch), launch.stream)

    def _run(self, launch: protocol.CheckedLaunch, stream: protocol.Stream | None) -> None:
        queue, memory = self._queue, self._memory
        if launch.is_copy and queue.sanitizer:
            launch = launch._replace(sanitize=True)
        with memory:
            kernel, template = self._choose(launch)
            if launch.sanitize:
                queue.sanitizer = queue.sanitizer or Watcher(memory, queue.timeline)
                with queue.sanitizer.watching(kernel, launch, stream) as watch:
                    fault = Execution(kernel, template, memory, launch, watch).run()
            else:
                queue.timeline.start(stream)
                fault = Execution(kernel, template, memory, launch).run()
            # A recorded fault ends its thread, which may have caused the other fault.
            recorded = queue.recorded_fault() if queue.recorded_fault else None
            queue.faults.note_launch(recorded or fault)
            if queue.faults:
                used = memory.allocations_at(buffer.address for buffer in launch.buffers)
                written = memory.allocations_at(x.address for x in launch.buffers if x.mutable)
                queue.faults.note_work(used, written, launch.stream, launch.is_awaited)

    def _choose(self, launch: protocol.CheckedLaunch) -> tuple[TranslatedKernel, LaunchTemplate]:
        """Code for the block's shape pays only for a kernel that is worth optimising."""
        is_large, (general, in_rows) = _threads(launch) >= LARGE_GRID, _VARIANTS[launch.sanitize]
        if not launch.block[0] % LANES and (is_large or self._compiled(general)[0].is_optimised):
            return self._compiled(in_rows)
        if is_large:
            self._compiled(general)[0].optimise()
        return self._compiled(general)

    def _compiled(self, variant: KernelVariant) -> tuple[TranslatedKernel, LaunchTemplate]:
        if variant not in self._variants:
            kernel = self._kernel.as_variant(variant)
            template = LaunchTemplate(self._memory, kernel.manifest, self._addresses)
            self._variants[variant] = kernel, template
        return self._variants[variant]


def _threads(launch: protocol.CheckedLaunch) -> int:
    return math.prod((*launch.grid, *launch.block))
