"""An `Image` is PTX or a binary together with the tables that were read back from it.

It loads itself on each device at first use. An `Entry` is one of its kernels.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from kernelabi import locks
from kernelabi.abi.signature import RequiredShape, Signature
from kernelabi.abi.tables import table
from kernelabi.abi.tables.table import Tables
from kernelabi.abi.verdict import subject_of
from kernelabi.artifact import Artifact
from kernelabi.binaries import tables as binary_tables
from kernelabi.binaries.files import Binary
from kernelabi.devices import protocol
from kernelabi.errors import UnsupportedError
from kernelabi.ptx import parse, syntax
from kernelabi.runtime import faults

Preparation = Callable[[protocol.Device, protocol.Program], None]

_WITH_PTX = (
    "A .fatbin from `kernelabi build` also holds PTX, which runs on the CPU device and on any GPU "
    "from its --arch on."
)


def image_code(artifact: Artifact, name: str) -> str | Binary:
    return artifact.text if artifact.format == "ptx" else Binary(name, (artifact,))


class Image:
    def __init__(
        self, code: str | Binary, prepare: Preparation | None = None, allow_unverified: bool = False
    ) -> None:
        """`prepare` runs once for each device, after loading and before any launch."""
        self.code = code
        if isinstance(code, str):
            self.tables = table.read(code)
        else:
            self.tables = binary_tables.read(code, with_debug_information=allow_unverified)
        self.programs: dict[protocol.Device, protocol.Program] = {}
        self._loaded: dict[protocol.Device, Tables] = {}  # the tables of the artifact that it chose
        self._prepare = prepare
        self._loading = locks.new()

    @property
    def has_ptx(self) -> bool:
        return isinstance(self.code, str) or self.code.ptx is not None

    @property
    def ptx(self) -> str:
        if isinstance(self.code, str):
            return self.code
        if self.code.ptx is None:
            if self._is_amds:
                raise UnsupportedError(
                    f"{self.code.name} is code for AMD's GPUs, which has no PTX."
                )
            raise UnsupportedError(f"{self.code.name} holds only machine code. {_WITH_PTX}")
        return self.code.ptx.text

    @functools.cached_property
    def parsed(self) -> syntax.Module:
        """The syntax tree of `ptx`."""
        module = self.tables.module
        return module if isinstance(module, syntax.Module) else parse(self.ptx)

    def program(self, device: protocol.Device) -> protocol.Program:
        with self._loading:
            if device not in self.programs:
                program, self._loaded[device] = self._load(device)
                faults.connect(device, program, self._loaded[device].module.variables)
                if self._prepare:
                    self._prepare(device, program)
                self.programs[device] = program
            return self.programs[device]

    @locks.without_forks()
    def function(self, device: protocol.Device, entry: str) -> protocol.Function:
        program, declared = self.program(device), self._loaded[device].module
        if entry not in declared.entries:
            raise UnsupportedError(
                f"{device.name} runs the code for {declared.target}, which has no kernel "
                f"`{entry}`. It was compiled only for other architectures."
            )
        return program.function(entry)

    def required_shape(self, device: protocol.Device, entry: str) -> RequiredShape:
        """It may vary by architecture, so it is read from the code that the device has loaded."""
        return self._loaded[device].required_shape(entry)

    def _load(self, device: protocol.Device) -> tuple[protocol.Program, Tables]:
        if isinstance(self.code, str):
            return device.load(Artifact.of_ptx(self.code, self.tables.module.target)), self.tables
        name, artifacts = self.code
        if (chosen := device.choose(artifacts)) is None:
            raise UnsupportedError(
                f"{name} holds {' and '.join(map(str, artifacts))}, which the device "
                f"{device.name} cannot run. {self._how_to_run_on(device)}"
            )
        return device.load(chosen), binary_tables.of_artifact(chosen, name)

    @property
    def _is_amds(self) -> bool:
        return isinstance(self.code, Binary) and self.code.artifacts[0].target.vendor == "amd"

    def _how_to_run_on(self, device: protocol.Device) -> str:
        if self._is_amds and device.target.vendor != "amd":
            return (
                'Launch it on an AMD GPU, such as ka.device("hip:0"), or build it with --arch '
                f"{device.target}. `kernel.check` verifies arguments with no device."
            )
        if self.has_ptx or device.target.vendor == "amd":
            return f"Build it with --arch {device.target}."
        return _WITH_PTX


class Entry:
    """One kernel of an image."""

    def __init__(self, image: Image, signature: Signature) -> None:
        self.image = image
        self.signature = signature
        self.subject = subject_of(signature)
        self._functions: dict[protocol.Device, protocol.Function] = {}
        self._shapes: dict[protocol.Device, RequiredShape] = {}

    def function(self, device: protocol.Device) -> protocol.Function:
        if device not in self._functions:
            self._functions[device] = self.image.function(device, self.signature.entry)
        return self._functions[device]

    def required_shape(self, device: protocol.Device) -> RequiredShape:
        if device not in self._shapes:
            self.function(device)
            self._shapes[device] = self.image.required_shape(device, self.signature.entry)
        return self._shapes[device]
