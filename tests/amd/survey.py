"""A pytest plugin that builds for AMD's GPUs every Python kernel that the tests compile.

    pytest -p tests.amd.survey tests/compiler tests/stdlib

Each must link with no undefined symbol and carry the tables that it was given, or be refused with a
CompileError at a line of its source. Anything else fails the test that compiled it.
"""

import collections
import contextlib
import warnings

import llvmlite.binding as llvm
import pytest

from kernelabi.abi.signature import slots_of
from kernelabi.abi.tables import table
from kernelabi.amd import generator
from kernelabi.amd.code_object import CodeObject
from kernelabi.amd.targets import PROCESSORS
from kernelabi.compiler import emit, pipeline
from kernelabi.compiler.targets import DEFAULT, amdgpu, backend_for
from kernelabi.errors import CompileError
from kernelabi.target import Target

TARGETS = [Target.named(processor) for processor in PROCESSORS]

_compile_kernels = pipeline.compile_kernels
_seen = set()
_outcomes = collections.Counter()  # By processor, and the reason for a refusal or "built".


@pytest.fixture(autouse=True)
def builds_for_amd():
    """Lowers at once, while captured names still have their values, and builds after the test."""
    lowered = []

    def compile_kernels(requests, **options):
        requests = list(requests)
        unit = _compile_kernels(requests, **options)
        if unit.backend is DEFAULT and (key := hash(unit.ir)) not in _seen:
            _seen.add(key)
            lowered.extend(_lower(requests, options))
        return unit

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "compile_kernels", compile_kernels)
        yield
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(generator, "object_file", _in_this_process)
        for unit, target in lowered:
            _verify(unit, CodeObject(unit.compile(target).data, str(target)))
            _outcomes[target.arch, "built"] += len(unit.signatures)


def _in_this_process(bitcode, processor):
    """This is three times as fast. If LLVM gives up, it ends the run, and says why."""
    with (
        emit.lock,
        llvm.create_context() as context,
        llvm.parse_bitcode(bitcode, context) as module,
    ):
        return amdgpu._machine(processor).emit_object(module)


def _lower(requests, options):
    units = {}
    for target in TARGETS:
        backend = backend_for(target)
        with _counting_refusals(target, len(requests)), warnings.catch_warnings(action="ignore"):
            if backend not in units:
                units[backend] = _compile_kernels(requests, **options | {"backend": backend})
            yield units[backend], target


@contextlib.contextmanager
def _counting_refusals(target, kernels):
    try:
        yield
    except CompileError as error:
        assert error.line
        _outcomes[target.arch, str(error).partition("\n\nFix:")[0].splitlines()[-1]] += kernels


def _verify(unit, code):
    assert code.undefined == []
    for signature in unit.signatures:
        stored = code.initial_value(code.variables[table.TABLE_PREFIX + signature.entry])
        assert table.open_signature(signature.entry, stored).limits == signature.limits
        placed, end = [], 0
        for layout in (slot.layout for slot in slots_of(signature)):
            placed.append((end + -end % layout.align, layout.size))
            end = sum(placed[-1])
        assert [each[:2] for each in code.kernels[signature.entry].arguments] == placed


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("kernels for AMD")
    for (processor, outcome), count in sorted(_outcomes.items()):
        terminalreporter.write_line(f"{processor:8}{count:6}  {outcome}")
