"""python -m tests.fuzz.code_objects SECONDS: AMD's code objects, alone and in bundles."""

from tests.binaries.test_code_objects import DEBUG, STORED, bundled, compressed
from tests.fuzz import driver
from tests.fuzz.binaries import ERRORS, parse


def samples():
    bundle = bundled(STORED, DEBUG)
    return [
        driver.aimed(STORED.read_bytes(), ".note", ".dynsym", ".dynstr", ".rodata"),
        driver.aimed(DEBUG.read_bytes(), ".note", ".debug_"),
        driver.Aimed(bundle, [(0, 200)]),
        driver.aimed(compressed(bundle, 3, 1)),
    ]


if __name__ == "__main__":
    driver.main(parse, ERRORS, samples())
