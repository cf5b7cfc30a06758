import textwrap

import pytest

from kernelabi.scan import interpreter


@pytest.fixture
def scan(tmp_path):
    """Reads `main.py`, and the other files that are given by name."""

    def read(text, **others):
        for name, each in {"main.py": text, **others}.items():
            file = tmp_path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(each if isinstance(each, bytes) else textwrap.dedent(each).encode())
        return interpreter.read(sorted(tmp_path.rglob("*.py")), [tmp_path])

    return read
