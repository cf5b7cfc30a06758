import pytest
from rocm.bindings import hip

import kernelabi as ka


@pytest.fixture
def side_stream():
    """The handle of a stream like PyTorch's, for which the default stream does not wait."""
    ka.synchronize("hip:0")
    _, handle = hip.hipStreamCreateWithFlags(hip.hipStreamNonBlocking)
    yield int(handle)
    hip.hipStreamSynchronize(handle)
    hip.hipStreamDestroy(handle)
