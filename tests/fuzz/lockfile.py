"""python -m tests.fuzz.lockfile SECONDS: lockfiles, and the diffs of those that are accepted."""

import tempfile
from pathlib import Path

from kernelabi.findings import Failure
from kernelabi.tools import changes, lockfile
from tests.fuzz import driver

SAMPLE = Path(__file__).parents[1] / "tools" / "sample" / "kernels.lock"
SAMPLES = [SAMPLE.read_text()]
ERRORS = Failure
(ORIGINAL,) = (lockfile.decode(table, SAMPLE) for table in lockfile.read(SAMPLE).values())


def parse(text):
    with tempfile.NamedTemporaryFile(suffix=".lock") as stream:
        file = Path(stream.name)
        file.write_bytes(text.encode(errors="surrogatepass"))
        tables = lockfile.read(file).values()
    for table in tables:
        described = lockfile.decode(table, file)
        for old, new in ((described, ORIGINAL), (ORIGINAL, described)):
            assert all(map(str, changes.between(old, new)))
        rewritten = lockfile.decode(lockfile.encode(described), file)
        assert changes.between(described, rewritten) == []


if __name__ == "__main__":
    driver.main(parse, ERRORS, SAMPLES)
