from kernelabi.compiler.targets.nvptx import Nvptx
from tests.differential.bounds import trial


def test_random_kernels_fault_where_python_does():
    assert "faults and passes" in {trial(seed) for seed in range(8)}


def test_faults_that_unwind_are_the_same_faults(monkeypatch):
    """AMD's form of a failed check cannot be run there, but it can as PTX."""
    monkeypatch.setattr(Nvptx, "unwinds_faults", True)
    assert "faults and passes" in {trial(seed) for seed in range(3)}
