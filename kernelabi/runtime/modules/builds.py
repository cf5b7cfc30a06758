"""A module's code for one architecture, with the template instances that were added to it.

C++ that names no architecture is first compiled with no driver, for one that most GPUs run. It is
compiled again for each other GPU that it meets, since the source may depend on `__CUDA_ARCH__`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from kernelabi import locks
from kernelabi.abi.signature import Signature
from kernelabi.binaries.files import Binary
from kernelabi.devices import plans, protocol
from kernelabi.errors import CompileError, TableError
from kernelabi.nvidia import targets
from kernelabi.runtime.device import default_gpu
from kernelabi.runtime.image import Entry, Image
from kernelabi.runtime.modules import linking, symbols, templates
from kernelabi.runtime.modules.symbols import NotFoundError
from kernelabi.target import Target

if TYPE_CHECKING:
    from kernelabi import cxx
    from kernelabi.compiler.pipeline import CheckedModule

R = TypeVar("R")


@dataclasses.dataclass
class Linkage:
    """What all the builds of a module have in common."""

    exports: CheckedModule | None
    allow_unverified: bool
    on_rebuild: Callable[[], None]


class ModuleBuild:
    def __init__(
        self,
        code: str | Binary,
        source: cxx.Source | None,
        instantiated: Mapping[str, str],
        linkage: Linkage,
    ) -> None:
        self.source = source
        self.instantiated = dict(instantiated)  # from name expression to entry
        self._linkage = linkage
        self.image = self._load(code)
        self._separate: dict[str, Image] = {}  # by entry: the instances that are not in `image`
        self._complete: Image | None = self.image
        self._entries: dict[str, Entry] = {}
        self._lock = locks.new()

    def find(self, name: str) -> list[str]:
        """The entries that a name may mean. A template is instantiated if it has to be."""
        with self._lock:
            source = self.source if "<" in name else None
            if entries := self.built(name, exactly=source is not None):
                return entries
            if source is not None:
                return [self._instantiate(source, name)]
        has_templates = self.source is not None and "template" in self.source.text
        hint = f'A template needs its arguments, as in "{name}<float>".' * has_templates
        raise NotFoundError.among("kernel", name, self.names(), hint)

    def built(self, name: str, exactly: bool = False) -> list[str]:
        if name in self.instantiated:
            return [self.instantiated[name]]
        # Searching all separate images would be quadratic, and the compiler finds them too.
        images = [self.image] if exactly else [self.image, *self._separate.values()]
        found = (symbols.entries_called(name, each.tables, exactly=exactly) for each in images)
        return next(filter(None, found), [])

    def names(self) -> dict[str, str]:
        separate = {self.name_of(entry): entry for entry in list(self._separate)}
        return symbols.kernel_names(self.image.tables) | separate

    def name_of(self, entry: str) -> str:
        return self._image_of(entry).tables.signature(entry).name

    def entry(self, entry: str) -> Entry:
        with self._lock:
            if entry not in self._entries:
                self._entries[entry] = Entry(self._image_of(entry), self._signature(entry))
            return self._entries[entry]

    def counterpart(self, other: ModuleBuild, entry: str) -> Entry:
        """The same kernel as an entry of another build, whose mangled name may differ here."""
        if entry in self._image_of(entry).tables.module.entries:
            return self.entry(entry)
        expressions = (name for name, each in list(other.instantiated.items()) if each == entry)
        name = next(expressions, None) or other.name_of(entry)
        if len(found := self.find(name)) > 1:
            raise NotFoundError(f"The overloads of `{name}` differ between GPUs. Give an `arch=`.")
        return self.entry(found[0])

    def complete_image(self) -> Image:
        """One image with every instance so far, to be shown or saved."""
        with self._lock:
            if self._complete is None and self._separate and self.source:
                self._complete = self._build(self.source, self.instantiated)[0]
            return self._complete or self.image

    def _load(self, code: str | Binary) -> Image:
        exports = self._linkage.exports
        prepare = linking.preparation(exports) if exports else None
        return Image(code, prepare, self._linkage.allow_unverified)

    def _instantiate(self, source: cxx.Source, expression: str) -> str:
        image, entries = self._build(source, [expression])
        entry = entries[expression]
        if entry not in self._image_of(entry).tables.signatures:
            self._complete = None
            if templates.is_self_contained(image, entry):
                self._separate[entry] = image
            else:
                shared = [name for name, e in self.instantiated.items() if e not in self._separate]
                self._replace(self._build(source, [*shared, expression])[0] if shared else image)
        self.instantiated[expression] = entry
        return entry

    def _build(
        self, source: cxx.Source, expressions: Iterable[str]
    ) -> tuple[Image, Mapping[str, str]]:
        from kernelabi import cxx

        build = cxx.build(source, tuple(sorted(expressions)))
        return self._load(linking.linked(build, self._linkage.exports)), build.entries

    def _replace(self, image: Image) -> None:
        templates.carry_over(self.image, image)
        self.image = image
        self._entries.clear()
        self._linkage.on_rebuild()
        plans.invalidate()

    def _image_of(self, entry: str) -> Image:
        return self._separate.get(entry, self.image)

    def _signature(self, entry: str) -> Signature:
        tables = self._image_of(entry).tables
        if entry in tables.signatures:
            return tables.signatures[entry]
        if self._linkage.allow_unverified:
            return tables.unverified(entry)
        raise TableError(
            f"Kernel `{entry}` has no layout table, so its arguments cannot be verified. Compile "
            "its source with kernelabi, or open the file with allow_unverified=True to check only "
            "the number and sizes of its arguments."
        )


class Builds:
    """A module's first build, and one for each other architecture if its source names none."""

    def __init__(self, first: ModuleBuild, linkage: Linkage, is_portable: bool) -> None:
        self.first = first
        self.is_portable = is_portable
        self._linkage = linkage
        self._by_arch = {first.source.arch: first} if first.source else {}
        self._lock = locks.new()

    def for_device(self, device: protocol.Device | None) -> ModuleBuild:
        if device is None or (device.is_host and self.first.image.has_ptx):
            return self.first
        return self.for_arch(device.target.arch)

    def image_for(self, device: protocol.Device) -> Image:
        return self.for_device(device).image

    def for_arch(self, arch: str | None) -> ModuleBuild:
        source = self.first.source
        if not (arch and source and self.is_portable):
            return self.first
        with self._lock:
            if arch not in self._by_arch:
                self._by_arch[arch] = self._compile(source, arch)
            return self._by_arch[arch]

    def _compile(self, source: cxx.Source, arch: str) -> ModuleBuild:
        from kernelabi import cxx

        try:
            build = cxx.build(dataclasses.replace(source, arch=arch))
        except CompileError:  # as when the GPU is newer than the compiler
            is_nvidias = Target.named(arch).vendor == "nvidia"
            if is_nvidias and targets.runs_on(arch, source.arch, is_machine_code=False):
                return self.first
            raise
        code = linking.linked(build, self._linkage.exports)
        return ModuleBuild(code, build.source, {}, self._linkage)


def or_for_gpu(attempt: Callable[[str | None], R], tried: str | None) -> R:
    """Call `attempt(None)`. If the source lacks something for `tried`, try the default GPU's arch.

    Code that needs a newer GPU than the first build's thus works wherever there is such a GPU.
    """
    try:
        return attempt(None)
    except (CompileError, NotFoundError):
        gpu = default_gpu() if tried else None
        if not gpu or gpu.arch == tried:
            raise
    return attempt(gpu.arch)
