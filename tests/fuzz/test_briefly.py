"""A moment of each fuzzer, with fixed seeds."""

import shutil

import pytest

from tests.fuzz import binaries, code_objects, driver, layouts, libraries, lockfile, ptx, tables


@pytest.mark.parametrize(
    "target", [layouts, lockfile, ptx, tables], ids=lambda target: target.__name__
)
def test_garbled_text_gives_a_clear_error(target):
    assert list(driver.findings(target.parse, target.ERRORS, target.SAMPLES, range(300))) == []


@pytest.mark.parametrize(
    "target", [binaries, code_objects, libraries], ids=lambda target: target.__name__
)
def test_a_garbled_binary_gives_a_clear_error(target):
    if target is libraries and not shutil.which("gcc"):
        pytest.skip("needs gcc")
    assert list(driver.findings(target.parse, target.ERRORS, target.samples(), range(40))) == []
