"""Which of the user's headers a source may read.

NVRTC cannot list its dependencies, so every `#include` line is followed, whatever `#if` it stands
under. Finding too many headers only costs a recompile. The search is repeated for each use of the
cache, which is how a new header that shadows an old one is noticed.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_MENTION = re.compile(
    r"""(?P<directive>\#[ \t]*include(?P<next>_next)?|__has_include[ \t]*\()
        (?:[ \t]|\\\r?\n|/\*[^\n]*?\*/)*
        (?:"(?P<quoted>[^"\n]+)"|<(?P<angled>[^>\n]+)>)""",
    re.VERBOSE,
)
_DIRECTIVE = re.compile(r"^\ufeff?[ \t]*(#[ \t]*include(_next)?\b)", re.MULTILINE)


@dataclass(frozen=True)
class Includes:
    headers: Mapping[Path, str]  # their text, in the order of discovery
    complete: bool  # false if a macro names some header, which only a compiler can follow


def scan(text: str, folder: Path, search: Sequence[Path]) -> Includes:
    headers: dict[Path, str] = {}
    complete = True
    pending = [(text, folder)]
    for text, folder in pending:
        complete = complete and all(
            _MENTION.match(text, d.start(1)) for d in _DIRECTIVE.finditer(text)
        )
        for mention in _MENTION.finditer(text):
            for path in _matches(mention, folder, search):
                if path not in headers:
                    headers[path] = path.read_bytes().decode(errors="surrogateescape")
                    pending.append((headers[path], path.parent))
                if not mention["next"]:
                    break
    return Includes(headers, complete)


def mentioned(text: str) -> list[tuple[str, bool]]:
    """The name of each header that the text may include, and whether it is in quotes."""
    return [(m["quoted"] or m["angled"], bool(m["quoted"])) for m in _MENTION.finditer(text)]


def pinned(text: str, folder: Path, search: Sequence[Path]) -> str:
    """`text` with each of the user's headers named by its key in `Includes.headers`."""

    def pin(mention: re.Match[str]) -> str:
        path = None if mention["next"] else next(_matches(mention, folder, search), None)
        return mention[0] if path is None else f'{mention["directive"]} "{path}"'

    return _MENTION.sub(pin, text)


def _matches(mention: re.Match[str], folder: Path, search: Sequence[Path]) -> Iterator[Path]:
    for base in [folder, *search] if mention["quoted"] else search:
        path = base / (mention["quoted"] or mention["angled"])
        with contextlib.suppress(OSError):  # an unreadable header is the compiler's to report
            if path.is_file():
                path.open("rb").close()
                yield path.parent.resolve() / path.name
