"""Decides whether code is quiet: a thread that faults after it might as well not have run it.

Quiet code computes, reads, and writes only to the thread's stack, which a fault discards. A quiet
function may also write through its pointer parameters, so a call must give it only the stack.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from kernelabi.compiler.bounds import symbols
from kernelabi.compiler.bounds.listing import CHECK, REGISTER, Listing

_COMPUTATION = re.compile(
    rf"  {REGISTER} = (?:"
    r"(?:f?add|f?sub|f?mul|[fsu]div|[su]rem|fneg|and|or|xor|shl|[al]shr|[if]cmp|select|phi|bitcast"
    r"|[sz]ext|(?:fp)?trunc|fpext|[su]itofp|addrspacecast|getelementptr|(?:extract|insert)value"
    r"|alloca) |load (?!atomic|volatile)|call range\()"
)
_WRITE = re.compile(
    rf"  (?:store .*, |call void @llvm\.(?:memcpy|memset|lifetime)\.[\w.]+\()ptr [^%,]*({REGISTER})"
)
_DERIVED = re.compile(rf"(?:getelementptr [a-z ]*i8,|addrspacecast) ptr [^%,]*({REGISTER})")
_CALL = re.compile(rf'  (?:{REGISTER} = )?call [^@]*@"?([^"(]*)(.*)')
_POINTER = re.compile(r"\bptr (?:addrspace\(\d\) )?([^ ,)]+)")
_BY_VALUE = re.compile(rf"\) align \d+ ({REGISTER})")  # This ends a `byval` or `byref` parameter.
_PURE_CALLEE = re.compile(
    r"llvm\.(?:[su]min|[su]max|abs|sqrt|fabs|floor|ceil|trunc|rint|fma|copysign|m(?:in|ax)num)\."
    rf"|(?:{re.escape(symbols.QUOTIENT)}|{re.escape(symbols.REMAINDER)})i"
)


def are_quiet(lines: Iterable[str], function: Listing, callees: Collection[str]) -> bool:
    """`callees` names the quiet functions. Checks pass, since the caller sees to their order."""
    written = _written(lines, function, callees)
    return all(base in _BY_VALUE.findall(function.heading) for base in written)


def is_quiet(function: Listing, callees: Collection[str]) -> bool:
    """Judge a whole function, which has no checks."""
    lines = (line for block in function.ordered for line in block.lines[:-1])
    return all(_is_parameter(base, function) for base in _written(lines, function, callees))


def _written(lines: Iterable[str], function: Listing, callees: Collection[str]) -> Iterator[str]:
    """Yield the base of each address off the stack that may be written, or "" for an effect."""
    for line in lines:
        if _COMPUTATION.match(line) or CHECK.fullmatch(line):
            continue
        if write := _WRITE.match(line):
            addresses = [write[1]]
        elif (call := _CALL.match(line)) and (call[1] in callees or _PURE_CALLEE.match(call[1])):
            addresses = _POINTER.findall(call[2])
        else:
            addresses = [""]
        bases = (_base(address, function) for address in addresses)
        yield from (base for base in bases if not function.text_of(base).startswith("alloca "))


def _base(address: str, function: Listing) -> str:
    while derived := _DERIVED.match(function.text_of(address)):
        address = derived[1]
    return address


def _is_parameter(operand: str, function: Listing) -> bool:
    return operand.startswith("%") and operand not in function.definitions
