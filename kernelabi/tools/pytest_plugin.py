"""`pytest --kernelabi`. Every run of pytest loads this file, so it only adds the options."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest would rewrite the assertions of all that is installed beside a plugin, and so compile
    # each of our modules anew. It has no public way to decline.
    rewritten: set[str] = getattr(pluginmanager.rewrite_hook, "_must_rewrite", set())
    rewritten.difference_update({"kernelabi", "typelayout"})

    option = parser.getgroup("kernelabi").addoption
    option(
        "--kernelabi",
        action="store_true",
        help="Verify each call through CuPy, PyCUDA, cuda.core and ctypes. Without a GPU, run "
        "kernels on the CPU device.",
    )
    option(
        "--kernelabi-keep-going",
        action="store_true",
        help="Record a wrong call, and let it go ahead.",
    )
    option(
        "--kernelabi-sanitize",
        action="store_true",
        help="Run kernels under the CPU device's sanitizer.",
    )
    option("--kernelabi-format", choices=("text", "json", "github", "sarif"))
    option("--kernelabi-output", metavar="FILE", help="Write the findings to this file.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may look for a GPU as it loads. Any of the options asks for the guard."""
    given = vars(early_config.known_args_namespace)
    if any(value for name, value in given.items() if name.startswith("kernelabi")):
        from kernelabi.tools.pytest_guard import Guard

        early_config.pluginmanager.register(Guard(early_config), "kernelabi-guard")
