"""stubtest holds the stubs to the run time, and each kind of install has them."""

import re
import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

# From a pattern for what stubtest says, to why that is as it should be.
EXCEPTIONS = {
    r"(ConstExpr|SharedSlice) is not a": "In a body these are their element, and a slice.",
    r"\w+ cannot be subclassed": "The writable kinds derive from the others only in the stubs.",
    r"\w+\.__class__ is": "It says what the type accepts.",
    r"DeviceArray\._(element|identity) ": "They are only matched against, and never called.",
    r"Kernel\.__call__ ": "It raises, and its absence makes the call an error.",
    r"Global\.__setitem__ ": "Only kernels write to one, and they are compiled.",
    r"(Mat\d|Quat)\.__new__ ": "It takes what `__init__` does.",
    r"FixedArray\.__kernel_arg__ ": "Only a launch calls it.",
    r"\w+\.__class_getitem__ ": "A stub is generic without it.",
    r"\w+_(idx|dim) variable differs": "Its class is declared apart from the one that raises.",
    r"warp_size variable differs": "It is an integer only in a kernel.",
    r".* has a default value of type None": "An overload covers leaving the argument out.",
    r"(\w+\.__all__|warp\.ALL_LANES) ": "They are not for users.",
    r"\w+ is a disjoint base": "A number type derives from two such bases in the stubs.",
    r"\w+\.__r?pow__ .* \"mod\"": "Kernels have no `pow` with three arguments.",
    r"bf16\.(dtype|__associated_array_dtype__) ": "ml_dtypes sets these on the class.",
    r"guard is not a function": "The package of that name is made callable, and stands for it.",
    r"Integer\.is_integer ": "`int` has it only from Python 3.12.",
}
ONLY_SOME_VERSIONS = {r"Integer\.is_integer ", r"bf16\.(dtype|__associated_array_dtype__) "}


def test_the_stubs_agree_with_the_run_time(run, tmp_path):
    shutil.copy(HERE / "differences.py", tmp_path)
    found = [line.removeprefix("kernelabi.") for line in run("differences").splitlines()]
    explained = {
        pattern: [line for line in found if re.match(pattern, line)] for pattern in EXCEPTIONS
    }
    assert set(found).difference(*explained.values()) == set()
    assert {pattern for pattern, lines in explained.items() if not lines} <= ONLY_SOME_VERSIONS


def test_the_wheel_has_every_stub(wheel):
    shipped = {file.name for file in (wheel / "kernelabi/stubs").iterdir()}
    assert shipped == {file.name for file in (HERE / "../../stubs").iterdir()} != set()
    assert (wheel / "kernelabi/py.typed").exists()


def test_the_wheel_has_every_header(wheel):
    def headers(root):
        return {file.relative_to(root) for file in root.glob("kernelabi/*/include/**/*.*")}

    assert headers(wheel) == headers(HERE.parents[1]) != set()


def test_pytest_leaves_the_modules_of_the_wheel_alone(run, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import typelayout.model as m, kernelabi.errors as e\n"
        "def test(): assert '@py_builtins' not in vars(m) | vars(e)"
    )
    assert "1 passed" in run("pytest", "-q")


@pytest.mark.parametrize("checker", [["mypy"], ["pyright", "--pythonpath", sys.executable]])
def test_the_install_for_development_has_them_too(checker, run, tmp_path):
    program = "import kernelabi as ka\nreveal_type(ka.random.Philox(1, 2).u32())"
    (tmp_path / "program.py").write_text(program)
    assert re.search(r'is "(\w+\.)*u32"', run(*checker, "program.py", PYTHONPATH=""))
