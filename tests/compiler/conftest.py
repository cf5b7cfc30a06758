import pytest

from kernelabi.compiler.pipeline import CheckedModule
from kernelabi.nvidia.assemble import assemble
from kernelabi.target import Target


@pytest.fixture(autouse=True)
def ptxas_accepts_every_kernel(monkeypatch):
    """Whatever a test compiles must also assemble, for the oldest and the newest architecture."""
    units, original = {}, CheckedModule.compile

    def recording(unit, target):
        if target.vendor == "nvidia":
            units[id(unit)] = unit
        return original(unit, target)

    monkeypatch.setattr(CheckedModule, "compile", recording)
    yield
    monkeypatch.undo()
    for unit in units.values():
        for arch in ("sm_75", "sm_120"):
            assert assemble(unit.compile(Target.named(arch)).text, arch).cubin
