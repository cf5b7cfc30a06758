"""Reads the source of a Python function, and checks that it is the text that Python compiled.

A function holds only the name of its file and a line number. The file may have been edited since
the import, or an editor may have run an unsaved buffer under its name. So the file is compiled
again, and must give the function's own code.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import inspect
import linecache
import marshal
import sys
import time
import tokenize
import warnings
import weakref
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

_STARTED = time.time()
_NAME = "<compiled again>"


class SourceText(NamedTuple):
    lines: list[str]  # Empty if Python kept no source, as for `exec` and the plain prompt.
    is_current: bool


# The key is the code's identity, since code objects that differ only in an annotation are equal.
_first_read: dict[int, SourceText] = {}


def text_of(function: FunctionType) -> SourceText:
    """Read each code object's text once, so that a factory still works after its file is edited."""
    code = function.__code__
    if id(code) not in _first_read:
        _first_read[id(code)] = _read(function)
        weakref.finalize(code, _first_read.pop, id(code), None)
    return _first_read[id(code)]


def _read(function: FunctionType) -> SourceText:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    file = linecache.getlines(code.co_filename, function.__globals__)
    if not file:
        return SourceText([], is_current=True)
    if not is_in_file(function):
        return SourceText([], is_current=False)
    try:
        lines = list(inspect.getblock(file[code.co_firstlineno - 1 :]))
        # The annotation of a variable leaves no trace in the code, so only the clock can tell.
        may_differ = _is_newer_than_import(function) and _annotates_variables(lines)
        return SourceText(lines, is_current=not may_differ)
    except (tokenize.TokenError, SyntaxError):  # It may be a lambda in the middle of a statement.
        return SourceText([], is_current=True)


def is_in_file(function: FunctionType) -> bool:
    """Whether its file, as it is now, has this function."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    return _is_instrumented(function) or _compiles_to(text, code)


def _compiles_to(text: str, code: CodeType) -> bool:
    flags = code.co_flags & __future__.annotations.compiler_flag
    wanted = _comparable(code)
    return any(wanted in _functions(text, flags, by_statement) for by_statement in (False, True))


def _comparable(constant: object) -> object:
    """Replace each NaN in a code object with its bytes, since a NaN does not equal itself."""
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=tuple(map(_comparable, constant.co_consts)))
    if isinstance(constant, tuple | frozenset):
        return type(constant)(map(_comparable, constant))
    if isinstance(constant, float | complex) and constant != constant:
        return marshal.dumps(constant, 2)
    return constant


@functools.lru_cache(maxsize=8)
def _functions(text: str, flags: int, by_statement: bool) -> frozenset[object]:
    """Return all the code objects in a text. IPython compiles `by_statement`, which differs."""
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    warnings.filterwarnings("ignore", module=_NAME)  # Python has shown these warnings already.
    try:
        statements = ast.parse(text, _NAME).body if by_statement else []
        parts: list[ast.Module | str] = [ast.Module([each], []) for each in statements]
        found = [compile(part, _NAME, "exec", flags, dont_inherit=True) for part in parts or [text]]
    except (SyntaxError, ValueError, RecursionError):
        return frozenset()
    for code in found:
        found += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return frozenset(map(_comparable, found))


def _is_instrumented(function: FunctionType) -> bool:
    """Whether an import hook may have changed the code, which then cannot be compared."""
    if "@pytest_ar" in function.__globals__:  # pytest rewrites only `assert`.
        return "@pytest_ar" in function.__code__.co_names
    return type(function.__globals__.get("__loader__")).__module__ not in sys.stdlib_module_names


def _is_newer_than_import(function: FunctionType) -> bool:
    """Whether the file was saved while this program ran, and later than its bytecode."""
    names = function.__globals__
    if names.get("__file__") != function.__code__.co_filename:
        return False
    with contextlib.suppress(OSError, KeyError, TypeError):
        saved = Path(names["__file__"]).stat().st_mtime
        if _STARTED < saved < time.time():
            is_script = names["__name__"] == "__main__"
            return is_script or Path(names["__cached__"]).stat().st_mtime < saved
    return False


def _annotates_variables(lines: list[str]) -> bool:
    return any(isinstance(node, ast.AnnAssign) for node in ast.walk(parse_lines(lines)))


def parse_lines(lines: list[str], file: str = _NAME, first_line: int = 1) -> ast.AST:
    """Parse the first statement of some lines. Removing their indent would change its strings."""
    text = "".join(lines)
    is_indented = text[:1] in (" ", "\t")
    module = ast.parse("\n" * (first_line - 1 - is_indented) + "if 1:\n" * is_indented + text, file)
    if is_indented and first_line == 1:
        ast.increment_lineno(module, -1)
    first = module.body[0] if module.body else module
    return first.body[0] if is_indented and isinstance(first, ast.If) else first
