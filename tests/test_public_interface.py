"""What programs may rely on. Lines may be added to the pinned file, and none may change."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import click

import kernelabi
import kernelabi.cupy
import typelayout
from kernelabi.abi import signature
from kernelabi.runtime import timing
from kernelabi.runtime.modules import python_kernel, variables
from kernelabi.tools import cli

PINNED = Path(__file__).with_name("public_interface.txt")
# Users are handed these, and their constructors are private.
MADE_FOR_USERS = (
    "Call",
    "Device",
    "DeviceArray",
    "Difference",
    "FixedArray",
    "Graph",
    "Module",
    ")",
)
OPERATORS = ("__call__", "__getitem__", "__len__", "__dlpack__", "__cuda_array_interface__")


def is_ours(value):
    return getattr(value, "__module__", "").startswith(("kernelabi", "typelayout"))


def parameters(function):
    """Names, kinds and defaults, which is all that a caller depends on."""
    declared = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in declared]
    return str(inspect.Signature([each for each in bare if each.name != "self"]))


def members(cls):
    for owner in filter(is_ours, cls.__mro__):
        for name in [*vars(owner), *inspect.get_annotations(owner)]:
            if not name.startswith("_") or name in OPERATORS:
                yield name, getattr(cls, name, None)


def exports(module):
    """`ka.math`, `ka.warp` and `ka.atomic` offer what their stubs declare."""
    stub = Path(kernelabi.__file__).with_name("stubs") / f"{Path(module.__file__).stem}.pyi"
    if hasattr(module, "__all__"):
        return module.__all__
    return re.findall(r"^(?:def )?([a-z]\w*)(?:\(|:| =)", stub.read_text(), re.MULTILINE)


def described(path, value):
    value = inspect.unwrap(value) if value is kernelabi.guard else value
    if inspect.ismodule(value):
        for name in exports(value):
            yield from described(f"{path}.{name}", getattr(value, name))
    elif inspect.isclass(value) and is_ours(value):
        is_built_by_users = is_ours(value.__init__) and not path.endswith(MADE_FOR_USERS)
        yield path + (parameters(value.__init__) if is_built_by_users else "")
        for name, member in members(value):
            yield from described(f"{path}.{name}", member if callable(member) else None)
    else:
        yield path + (parameters(value) if inspect.isroutine(value) and is_ours(value) else "")


def results():
    """Classes that users meet only as results."""
    yield from described("(a Python kernel)", python_kernel.PythonKernel)
    yield from described("(module.globals[name])", variables.ModuleVariable)
    yield from described("(a timer)", timing.Timer)
    yield from described("(kernel.signature)", signature.Signature)


def commands():
    for name, command in cli.main.commands.items():
        for option in command.params:
            choices = option.type.choices if isinstance(option.type, click.Choice) else [""]
            yield from (f"$ kernelabi {name} {o} {c}".strip() for o in option.opts for c in choices)


def interface():
    modules = (kernelabi, kernelabi.cupy, typelayout)
    return {*(line for m in modules for line in described(m.__name__, m)), *results(), *commands()}


def test_nothing_pinned_has_changed_and_nothing_is_public_by_accident():
    pinned = set(PINNED.read_text().splitlines())
    # A function that gains keywords gets a further line, which opens as its old one does.
    keyword = re.compile(r"(, |(?<=\())(\*, |\w+=)")
    opened = (line[: match.start()] for line in pinned for match in keyword.finditer(line))
    extended = {f"{opening})" for opening in opened} - interface()
    assert interface() == pinned - extended


def test_importing_loads_neither_llvm_nor_cuda():
    script = "import sys, kernelabi as ka; ka.Module, ka.Struct, ka.zeros; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "kernelabi.runtime.modules.module" in loaded
    # cuda-bindings 12 imports the bare `cuda` into every process.
    assert not {"llvmlite", "cuda.bindings", "cuda.pathfinder"} & set(loaded)
