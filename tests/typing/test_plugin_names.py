"""mypy knows a class by the place of its definition, and the plugin names those in strings.

A class that is moved or renamed would silently switch a hook off, so each name is looked up here.
"""

import ast
import contextlib
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import kernelabi.tools.mypy as plugin

STUBS = Path(plugin.__file__).parents[2] / "stubs"


def strings_in(module):
    """Those in the module's tables, and those that are written anywhere in its code."""
    for value in vars(module).values():
        if isinstance(value, dict | set | frozenset | tuple):
            yield from value
    for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
        if isinstance(node, ast.Constant | ast.JoinedStr):
            with contextlib.suppress(NameError):  # It uses a local variable.
                yield eval(ast.unparse(node), vars(module))


def names():
    inner = pkgutil.iter_modules(plugin.__path__, f"{plugin.__name__}.")
    modules = [plugin, *(importlib.import_module(each.name) for each in inner)]
    found = (each for module in modules for each in strings_in(module) if isinstance(each, str))
    return {each for each in found if re.fullmatch(r"kernelabi(\.\w+){2,}", each)}


def is_defined(name):
    if name.startswith("kernelabi.stubs."):
        module, *path = name.split(".")[2:]
        file = STUBS / f"{module}.pyi"
        heading = rf"^\s*((class|def) {path[0]}\b|{path[0]}: (TypeAlias|_\w+$))" if path else ""
        return file.exists() and bool(re.search(heading, file.read_text(), re.M))
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    owner = pkgutil.resolve_name(name.rpartition(".")[0])
    defined = owner if isinstance(owner, type) else found  # A method may be inherited.
    return f"{name}.".startswith(f"{defined.__module__}.{defined.__qualname__}.")


def test_all_that_the_plugin_names_is_defined_there():
    assert {"kernelabi.runtime.launch.kernel.Launch", "kernelabi.stubs.structs.Vec"} < names()
    assert [name for name in sorted(names()) if not is_defined(name)] == []


@pytest.mark.parametrize(
    "name",
    [
        "kernelabi.runtime.kernel.Kernel",
        "kernelabi.runtime.modules.python_kernel.Kernel",  # It is only imported there.
        "kernelabi.runtime.launch.kernel.Kernel.start",
        "kernelabi.stubs.structs.Vec5",
    ],
)
def test_a_name_that_is_gone_is_noticed(name):
    assert not is_defined(name)
