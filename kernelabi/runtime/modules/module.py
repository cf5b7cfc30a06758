"""`Module`: kernels and variables compiled from C++, or loaded from PTX or a binary.

A module finds kernels by name in its `builds`, which also instantiate templates and compile for
other GPUs on demand. The C++ front end is imported on first use.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

import numpy as np

import typelayout
from kernelabi import locks, saving
from kernelabi.abi import declarations
from kernelabi.abi.kinds import Parameter
from kernelabi.abi.signature import Signature
from kernelabi.amd import targets as amd
from kernelabi.artifact import Artifact
from kernelabi.binaries import files
from kernelabi.binaries.files import Binary
from kernelabi.errors import AbiError, CompileError, UnsupportedError
from kernelabi.lang.typesystem import annotations as types
from kernelabi.runtime.device import Device, default_ptx_target, default_target
from kernelabi.runtime.image import Entry, Image
from kernelabi.runtime.launch.kernel import Kernel
from kernelabi.runtime.modules import linking, symbols
from kernelabi.runtime.modules.builds import Builds, Linkage, ModuleBuild, or_for_gpu
from kernelabi.runtime.modules.symbols import NotFoundError
from kernelabi.runtime.modules.variables import ModuleVariable
from kernelabi.target import Target

if TYPE_CHECKING:
    from kernelabi import cxx
    from kernelabi.compiler.pipeline import CheckedModule

P = ParamSpec("P")
R = TypeVar("R")
StrPath = str | os.PathLike[str]

_SOURCE_SUFFIXES = (".cu", ".hip", ".cuh", ".cpp", ".h")


class Module:
    """Kernels with their types and variables. `from_cuda`, `from_ptx` or `load` makes one."""

    def __init__(
        self,
        ptx: str | Binary,
        source: cxx.Source | None = None,
        allow_unverified: bool = False,
        instantiated: Mapping[str, str] | None = None,
        link: Sequence[Callable[..., object]] = (),
        is_portable: bool = False,
        exports: CheckedModule | None = None,
    ) -> None:
        """With `is_portable`, the source is compiled again for each GPU of another architecture.

        `exports` is `link`, compiled. A pickle lacks it.
        """
        self._link = link
        self._source = source
        self._exports = exports or (linking.exports(source, link) if source and link else None)
        self._allow_unverified = allow_unverified
        self._variables: dict[str, ModuleVariable] = {}
        self._kernels: dict[tuple[str, str | None], ModuleKernel] = {}
        linkage = Linkage(self._exports, allow_unverified, _refresher(self._variables))
        self._first = ModuleBuild(ptx, source, instantiated or {}, linkage)
        self._builds = Builds(self._first, linkage, is_portable)

    @classmethod
    def from_cuda(
        cls,
        source: str,
        options: Iterable[str] = (),
        include_dirs: Iterable[StrPath] = (),
        arch: str | None = None,
        *,
        link: Sequence[Callable[..., object]] = (),
    ) -> Module:
        """Compile CUDA or HIP C++, for `arch` or else for each device that it is launched on.

        `link` gives the exported Python functions that the source declares.
        """
        _require_text("from_cuda", source)
        return cls._compile(_source(source, None, options, include_dirs, arch), link, not arch)

    @classmethod
    def from_ptx(cls, text: str, *, allow_unverified: bool = False) -> Module:
        """Open PTX. With `allow_unverified`, a kernel with no table is checked for sizes alone."""
        _require_text("from_ptx", text)
        clean = text.removeprefix("\ufeff").removesuffix("\0").replace("\r\n", "\n")
        return cls(clean, allow_unverified=allow_unverified)

    @classmethod
    def load(
        cls,
        path: StrPath,
        options: Iterable[str] = (),
        include_dirs: Iterable[StrPath] = (),
        arch: str | None = None,
        *,
        allow_unverified: bool = False,
        link: Sequence[Callable[..., object]] = (),
    ) -> Module:
        """Open PTX, a cubin, a fatbin or a code object, or compile any other file as C++."""
        file = Path(path)
        if files.is_binary(file):
            return cls(files.load(file, os.fspath(path)), allow_unverified=allow_unverified)
        text = file.read_text("utf-8-sig", "surrogateescape")
        if file.suffix.lower() == ".ptx":
            return cls.from_ptx(text, allow_unverified=allow_unverified)
        source = _source(text, str(file.absolute()), options, include_dirs, arch)
        return cls._compile(source, link, not arch)

    @classmethod
    def _compile(
        cls,
        source: cxx.Source,
        link: Sequence[Callable[..., object]],
        is_portable: bool,
        expressions: Iterable[str] = (),
    ) -> Module:
        from kernelabi import cxx

        def compile(arch: str | None) -> cxx.CompiledUnit:
            wanted = dataclasses.replace(source, arch=arch or source.arch, relocatable=bool(link))
            return cxx.build(wanted, tuple(sorted(expressions)))

        build = or_for_gpu(compile, source.arch if is_portable else None)
        exports = linking.exports(build.source, link) if link else None
        code = linking.linked(build, exports)
        return cls(
            code, build.source, False, build.entries, tuple(link or ()), is_portable, exports
        )

    @property
    def _image(self) -> Image:
        return self._first.image

    def save(self, path: StrPath) -> None:
        """Write the PTX, a `.cubin`, a `.fatbin` or a `.hsaco`, with the templates used so far."""
        if Path(path).suffix.lower() in _SOURCE_SUFFIXES:
            raise UnsupportedError(f"`save` writes PTX, not source. Name it {Path(path).stem}.ptx.")
        if Path(path).suffix.lower() in files.SUFFIXES:
            saving.save(Path(path), files.encoded(self._artifacts(), Path(path)))
        else:
            saving.save(Path(path), self.ptx.encode(errors="surrogateescape"))

    def _artifacts(self) -> Sequence[Artifact]:
        image = self._first.complete_image()
        code, target = image.code, image.tables.module.target
        if isinstance(code, Binary):
            return code.artifacts
        return files.assembled([(Artifact.of_ptx(code, target), target)])

    @property
    def ptx(self) -> str:
        """The PTX, with its tables."""
        return self._first.complete_image().ptx

    @property
    def kernels(self) -> Mapping[str, Kernel[...]]:
        """Every kernel, by its name."""
        return {name: self._kernel(entry) for name, entry in self._first.names().items()}

    @property
    def globals(self) -> Mapping[str, ModuleVariable]:
        """The `__constant__` and `__device__` variables."""
        for name, variable in self._image.tables.variables.items():
            self._variables.setdefault(name, ModuleVariable(variable, self._builds.image_for))
        return _Variables(self._variables)

    def layout(self, name: str) -> typelayout.Layout:
        """How the device lays out any type of the source."""
        _require_name("type", name)
        if self._source is None:
            return symbols.layout_called(name, self._image.tables)
        from kernelabi import cxx

        return cxx.layout(self._source, name)

    def dtype(self, name: str) -> np.dtype[Any]:
        """The numpy dtype that has the device's layout of any type of the source."""
        return typelayout.to_dtype(self.layout(name))

    def __getitem__(self, name: str) -> Kernel[...]:
        """The kernel of that name. A template, such as "step<double>", is instantiated."""
        entries, arch = self._find(name)
        if len(entries) > 1:
            names = self._builds.for_arch(arch).names()
            choices = " or ".join(f'"{key}"' for key, entry in names.items() if entry in entries)
            raise NotFoundError(f"`{name}` is overloaded. Ask for {choices}, or use `bind`.")
        kernel = self._kernel(entries[0], arch)
        kernel._entry(None, None)  # refuses a kernel that has no table
        return kernel

    def __contains__(self, name: object) -> bool:
        """Whether it has this kernel. A template counts once it has been instantiated."""
        return isinstance(name, str) and bool(self._first.built(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    @overload
    def bind(self, target: Callable[P, None], /) -> Kernel[P]: ...
    @overload
    def bind(self, target: str, /) -> Callable[[Callable[P, None]], Kernel[P]]: ...
    def bind(self, target: Callable[..., None] | str, /) -> Any:
        """Verify a typed declaration of a kernel, and give the kernel with that type.

        The function's name is the kernel's, unless one is given: `@module.bind("geo::step")`.
        """
        if isinstance(target, str):
            return lambda declaration: self._bind(target, types.parameters_of(declaration))
        return self._bind(target.__name__, types.parameters_of(target))

    @overload
    def extern(self, target: Callable[P, R], /) -> Callable[P, R]: ...
    @overload
    def extern(self, target: str, /) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
    def extern(self, target: Callable[..., object] | str, /) -> Any:
        """Verify a typed declaration of a `__device__` function, and let Python kernels call it.

        The function's name is the declaration's, unless one is given.
        """
        if isinstance(target, str):
            return lambda declaration: linking.extern(self, target, declaration)
        return linking.extern(self, target.__name__, target)

    def _bind(self, name: str, declared: Sequence[Parameter]) -> Kernel[...]:
        refusals = []
        entries, arch = self._find(name)
        for entry in entries:
            kernel = ModuleKernel(self, entry, arch, declared)
            actual = kernel._entry(None, None)
            try:
                declarations.verify(actual.subject, declared, actual.signature.parameters)
            except AbiError as refusal:
                refusals.append(refusal)
            else:
                return kernel
        if len(refusals) == 1:
            raise refusals[0]
        details = "\n\n".join(map(str, refusals))
        raise AbiError(f"The declaration fits no overload of `{name}`.\n\n{details}")

    def _find(self, name: str) -> tuple[list[str], str | None]:
        """The entries of this name, and the architecture that has them if the first does not."""
        _require_name("kernel", name)
        tried = self._source.arch if self._source and self._builds.is_portable else None
        return or_for_gpu(lambda arch: (self._builds.for_arch(arch).find(name), arch), tried)

    def _kernel(self, entry: str, arch: str | None = None) -> ModuleKernel:
        return self._kernels.setdefault((entry, arch), ModuleKernel(self, entry, arch))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (
            self._first.complete_image().code,
            self._source,
            self._allow_unverified,
            self._first.instantiated,
            self._link,
            self._builds.is_portable,
        )

    def __repr__(self) -> str:
        return f"<module of {', '.join(self.kernels) or 'no kernels'}>"


class ModuleKernel(Kernel[...]):
    def __init__(
        self,
        module: Module,
        entry: str,
        arch: str | None,
        declared: Sequence[Parameter] | None = None,
    ) -> None:
        """`entry` is of the module's build for `arch`, or else of its first."""
        self._module = module
        self._entry_name = entry
        self._arch = arch
        self._declared = declared

    @property
    def name(self) -> str:
        return self._module._builds.for_arch(self._arch).name_of(self._entry_name)

    @property
    def ptx(self) -> str:
        return self._module._builds.for_arch(self._arch).complete_image().ptx

    def _entry(self, arguments: Sequence[object] | None, device: Device | None) -> Entry:
        builds = self._module._builds
        own = builds.for_arch(self._arch)
        build = builds.for_device(device._backend) if device else own
        if build is own:
            return own.entry(self._entry_name)
        return build.counterpart(own, self._entry_name)

    def _parameter_names(self) -> Sequence[str]:
        return [each.name for each in self._declared or ()] or super()._parameter_names()

    def _verified_for(self, target: Target) -> Signature:
        """Its signature. For AMD the source is compiled again, and its `bind` verified again."""
        builds = self._module._builds
        own = builds.for_arch(self._arch)
        if target.vendor != "amd" or (build := builds.for_arch(target.arch)) is builds.first:
            return self.signature
        entry = build.counterpart(own, self._entry_name)
        if self._declared is not None:
            declarations.verify(entry.subject, self._declared, entry.signature.parameters)
        return entry.signature

    def __reduce__(self) -> tuple[object, ...]:
        if self._arch:  # the pickled module has only its first build
            return self._module.__getitem__, (self.name,)
        return type(self), (self._module, self._entry_name, None, self._declared)


class _Variables(dict[str, ModuleVariable]):
    def __missing__(self, name: str) -> ModuleVariable:
        raise NotFoundError.among("variable", name, self)


def _refresher(variables: Mapping[str, ModuleVariable]) -> Callable[[], None]:
    def refresh() -> None:
        for variable in list(variables.values()):
            variable._refresh_copies()

    return refresh


@locks.without_forks()
def _source(
    text: str,
    path: str | None,
    options: Iterable[str],
    include_dirs: Iterable[StrPath],
    arch: str | None,
) -> cxx.Source:
    from kernelabi import cxx
    from kernelabi.cxx.hip import sources as hip

    for name, given in (("options", options), ("include_dirs", include_dirs)):
        if isinstance(given, str | os.PathLike):
            raise CompileError(f"`{name}` takes a list: write {name}=[{str(given)!r}].")
    if not isinstance(arch, str | None):
        raise CompileError(f'`arch` takes a name such as "sm_80", not {arch!r}.')
    folders = tuple(str(Path(folder).absolute()) for folder in include_dirs)
    source = cxx.Source(text, path, tuple(options), folders, arch or default_ptx_target().arch)
    if not arch and hip.is_hip(source):
        gpu = default_target()
        return dataclasses.replace(source, arch=gpu.arch if gpu.vendor == "amd" else amd.DEFAULT)
    return source


def _require_name(what: str, name: object) -> None:
    if not isinstance(name, str):
        raise NotFoundError(f"A {what} is looked up by its name, not by {name!r}.")


def _require_text(method: str, text: object) -> None:
    if not isinstance(text, str):
        raise TypeError(
            f"`{method}` takes the text itself, not a {type(text).__name__}. "
            "For a file, use Module.load(path)."
        )
