"""A pytest plugin that builds for AMD's GPUs every Python kernel that the tests compile.

    pytest -p tests.amd.survey tests/compiler tests/stdlib

Each must link with no undefined symbol and carry the tables that it was given, or be refused with a
CompileError at a line of its source. Anything else fails the test that compiled it.
"""

import collections
import functools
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
    """It builds after the test, which may count what the compiler does."""
    recorded = []

    def compile_kernels(requests, **options):
        unit = _compile_kernels(requests := list(requests), **options)
        if (key := hash(unit.ir)) not in _seen and unit.backend is DEFAULT:
            _seen.add(key)
            recorded.append((requests, options.get("is_standalone", False)))
        return unit

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "compile_kernels", compile_kernels)
        yield
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr(generator, "object_file", _in_this_process)
        for requests, is_standalone in recorded:
            _build(requests, is_standalone)


def _build(requests, is_standalone):
    @functools.cache
    def lowered(backend):
        return _compile_kernels(requests, is_standalone=is_standalone, backend=backend)

    for target in TARGETS:
        try:
            unit, outcome = lowered(backend_for(target)), "built"
        except CompileError as error:
            assert error.line
            outcome = "refused: " + str(error).partition("\n\nFix:")[0].splitlines()[-1]
        else:
            _verify(unit, CodeObject(unit.compile(target).data, str(target)))
        _outcomes[target.arch, outcome] += len(requests)


def _in_this_process(bitcode, processor):
    """This is faster, and has LLVM verify each of its passes. If LLVM gives up, it ends the run."""
    with emit.lock, emit._option("verify-machineinstrs", 1, 0), llvm.create_context() as context:
        return amdgpu._machine(processor).emit_object(llvm.parse_bitcode(bitcode, context))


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
