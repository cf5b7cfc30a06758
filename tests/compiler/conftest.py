import pytest

from kernelabi.compiler.pipeline import Unit
from kernelabi.nvidia.assemble import assemble


@pytest.fixture(autouse=True)
def ptxas_accepts_every_kernel(monkeypatch):
    """Whatever a test compiles must also assemble, for the oldest and the newest architecture."""
    units, original = {}, Unit.ptx

    def recording(unit, arch):
        units[id(unit)] = unit
        return original(unit, arch)

    monkeypatch.setattr(Unit, "ptx", recording)
    yield
    monkeypatch.undo()
    for unit in units.values():
        for arch in ("sm_75", "sm_120"):
            assert assemble(unit.ptx(arch), arch).cubin
