import pytest

from tests.differential.amd_structs import BATCH, batch


@pytest.mark.rocm
def test_python_kernels_lay_structs_out_as_hiprtc_does():
    assert batch(0) == {"agree": BATCH - 1, "are passed as their only member": 1}
