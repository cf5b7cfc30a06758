"""Remembers on disk which headers the compilers have reported reading for a source.

Losing an entry is safe. A snapshot's key includes the digest of the reads that it used, so a
snapshot that knows of fewer headers cannot find a cached result that depends on more.
"""

from __future__ import annotations

import functools
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelabi import cache
from kernelabi.amd import rocm
from kernelabi.nvidia import toolkit

_INSTALLED = re.compile(
    r"/usr/(include|lib\w*)/|.*/(include/c\+\+|lib/gcc|lib/clang|sysroot/usr/include)/"
)


@dataclass(frozen=True)
class Reads:
    own: tuple[str, ...] = ()  # the user's headers, by the paths that the compiler opened
    installed: tuple[str, ...] = ()  # system headers, except for CUDA's own
    names: frozenset[str] = frozenset()  # the names under which they may have been included

    @classmethod
    def of(cls, files: Iterable[str], folders: Sequence[Path] = ()) -> Reads:
        """Classifies absolute paths. A file in `folders` always counts as the user's."""
        starts = tuple(f"{folder}/" for folder in folders)
        own, installed, names = [], [], set()
        for file in sorted(set(files)):
            if file.startswith(starts) or not is_installed(file):
                own.append(file)
                names.update(_endings(file))
            else:
                installed += [file] * (not toolkit.is_header(file))
                names.update(_endings(file.rpartition("/include")[2]))
        return cls(tuple(own), tuple(installed), frozenset(names))

    def __or__(self, other: Reads) -> Reads:
        return Reads(
            tuple(sorted({*self.own, *other.own})),
            tuple(sorted({*self.installed, *other.installed})),
            self.names | other.names,
        )

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.encoded()).hexdigest()

    def encoded(self) -> bytes:
        return json.dumps([self.own, self.installed, sorted(self.names)]).encode()


# This copy serves when the disk cache cannot be written.
_remembered: dict[str, Reads] = {}


def is_installed(file: str) -> bool:
    """Whether a header belongs to the system, CUDA or ROCm. Snapshots do not copy those."""
    return toolkit.is_header(file) or bool(_INSTALLED.match(file)) or rocm.is_header(file)


def recall(key: str) -> Reads:
    if key in _remembered:
        return _remembered[key]
    payload = cache.load(cache.key("reads", key))
    return _decoded(payload) if payload else Reads()


def remember(key: str, reads: Reads) -> None:
    if (merged := recall(key) | reads) != Reads():
        _remembered[key] = merged
        cache.store(cache.key("reads", key), merged.encoded())


@functools.lru_cache(maxsize=256)
def _decoded(payload: bytes) -> Reads:
    own, installed, names = json.loads(payload)
    return Reads(tuple(own), tuple(installed), frozenset(names))


def _endings(path: str) -> list[str]:
    """Lists the tails of a path, one of which is the name that `#include` used."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(1, len(parts)) if parts[start]]
