"""Results go to a file whole or not at all, or else to standard output."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from kernelabi.findings import Failure


def write(text: str | bytes, file: Path | None) -> None:
    if file is None:
        assert isinstance(text, str)
        encoding = sys.stdout.encoding
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        return
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    try:
        if file.exists() and not file.is_file():  # such as /dev/stdout, which must not be replaced
            file.write_bytes(data)
        else:
            _replace(file.resolve(), data)
    except OSError as error:
        raise Failure(f"It cannot be written: {error.strerror}.", file) from None


def _replace(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        partial.write_bytes(data)
        if file.exists():
            shutil.copymode(file, partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
