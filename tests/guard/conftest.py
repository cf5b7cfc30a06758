"""The tests of a hook use whatever the guard gives: the real library on a GPU, or its stand-in.

`test_real_libraries.py` also runs them on the stand-in driver, where no kernel is executed.
"""

import os
import sys

import pytest

import kernelabi as ka
from tests import stand_in

if stand_in.MARKER in os.environ and "cupy" not in sys.modules:
    from tests.stand_in import cupy_runtime

    cupy_runtime.install()


@pytest.fixture
def session():
    with ka.guard() as session:
        yield session


@pytest.fixture
def cp(session):
    return pytest.importorskip("cupy")


@pytest.fixture
def driver():
    """The stand-in driver's record of the last launch."""
    if stand_in.MARKER not in os.environ:
        pytest.skip("needs the stand-in driver")
    from tests.stand_in import controls

    return controls
