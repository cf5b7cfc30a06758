"""Feed a parser with mutations of valid texts or binaries, under caps on memory and time.

Anything but a result or the parser's own error is a finding, and its input is printed.
"""

import gc
import random
import re
import resource
import signal
import sys
import time
import traceback
from typing import NamedTuple

from kernelabi import elf

MAX_MEMORY = 3 << 30
MAX_SECONDS_EACH = 5

_TOKEN = re.compile(r'"[^"\n]*"|[\w.%$-]+|\s+|.')
_NUMBERS = ["0", "1", "-1", "2", "3", "7", "8", "64", "1.5", "1e999", "9" * 5000]
_NUMBERS += [str(2**bits + step) for bits in (16, 29, 31, 32, 62, 63, 64, 200) for step in (-1, 0)]
_ODDITIES = [*'{}[](),;"\\\0\r\né\ud800', "null", "true", "[]", "{}", '""', '"\\ud800"', "/*", "//"]


class TooSlow(BaseException):
    """No `Exception`, which a parser might report as damage."""


class Aimed(NamedTuple):
    """A binary, and the spans of it that deserve the most attention."""

    data: bytes
    spans: list


def aimed(data, *section_prefixes):
    spans = [(0, len(data)), (0, 96)]
    if data.startswith(elf.MAGIC):
        sections = elf.ElfFile(data, "sample").sections
        headers = int.from_bytes(data[40:48], "little")
        spans.append((headers, headers + 64 * len(sections)))
        wanted = (s for s in sections if s.name.startswith(section_prefixes) and s.size)
        spans += [(each.offset, each.offset + each.size) for each in wanted]
    return Aimed(data, spans)


def mutated_binary(sample, rng):
    data = bytearray(sample.data)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        span, width = rng.choice(sample.spans), rng.choice([1, 1, 1, 2, 4, 8])
        at, other = rng.randrange(*span), rng.randrange(*span)
        nudged = bytes([(data[at] + rng.choice([-8, -1, 1, 8])) % 256])
        choices = [
            bytes(width),
            b"\xff" * width,
            rng.randbytes(width),
            data[other:][:width],
            nudged,
        ]
        new = rng.choice(choices)
        data[at : at + len(new)] = new
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.02 else data)


def mutated(text, rng):
    if isinstance(text, Aimed):
        return mutated_binary(text, rng)
    tokens = _TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        at, other = rng.randrange(len(tokens)), rng.choice(tokens)
        end = at + rng.choice([1, 1, 2, 5, 40])
        alike = [t for t in rng.sample(tokens, min(50, len(tokens))) if t[:1] == tokens[at][:1]]
        if tokens[at][:1].isdigit():
            tokens[at] = rng.choice([*_NUMBERS, *map(str, range(20))])
        elif alike and rng.random() < 0.5:
            tokens[at] = alike[0]
        else:
            repeated = tokens[at:end] * rng.choice([2, 2, 300])
            tokens[at:end] = rng.choice([[" "], [other], [rng.choice(_ODDITIES)], repeated])
    return "".join(tokens)


def findings(parse, clear_errors, samples, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        text = mutated(rng.choice(samples), rng)
        try:
            parse(text)
        except clear_errors as error:
            if isinstance(error.__cause__, MemoryError):
                yield text, error
        except (Exception, TooSlow) as error:
            yield text, error


def main(parse, clear_errors, samples):
    """Takes the number of seconds from the command line, and exits with 1 on any finding."""
    deadline, tried, places = time.monotonic() + float(sys.argv[1]), 0, set()

    def seeds():
        nonlocal tried
        while time.monotonic() < deadline:
            signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS_EACH)
            tried += 1
            if tried % 1000 == 0:  # ctypes keeps its classes, and collecting among them times out
                gc.collect()
                gc.freeze()
            yield random.getrandbits(64)

    def too_slow(number, frame):
        raise TooSlow

    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    signal.signal(signal.SIGVTALRM, too_slow)
    for text, error in findings(parse, clear_errors, samples, seeds()):
        place = traceback.extract_tb(error.__traceback__)[-1]
        if (place.filename, place.lineno) not in places:
            places.add((place.filename, place.lineno))
            traceback.print_exception(error, limit=-6)
            print(ascii(text), flush=True)
    print(f"{tried:,} inputs, {len(places)} findings")
    sys.exit(bool(places))
