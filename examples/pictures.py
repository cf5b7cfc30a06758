"""Writes a PNG file, for the examples that draw."""

import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def save(picture: NDArray[np.uint8], path: Path) -> None:
    """`picture` has the shape (height, width, 3)."""

    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    height, width, _ = picture.shape
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in picture))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(rows) + chunk(b"IEND"))
    print(f"Wrote {path}.")
