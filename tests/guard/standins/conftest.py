"""These tests use the stand-ins alone, under the sanitizer and without the guard's hooks."""

import importlib

import pytest

from kernelabi.guard import standins


@pytest.fixture
def cp():
    with standins.installed(sanitize=True):
        yield importlib.import_module("cupy")


@pytest.fixture
def drv():
    with standins.installed(sanitize=True):
        context = importlib.import_module("pycuda.autoinit").context
        yield importlib.import_module("pycuda.driver")
        context.pop()


@pytest.fixture
def gpuarray(drv):
    return importlib.import_module("pycuda.gpuarray")
