"""Puts the hooks and, without a GPU, the stand-ins in place, and takes them out again.

Libraries are shared by all threads, so a process has one guard. Blocks that nest or overlap share
the session of the first, and the last to end restores everything.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import dataclasses
import functools
import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from types import ModuleType

from kernelabi import locks
from kernelabi.errors import UnsupportedError
from kernelabi.guard import children, patching, standins
from kernelabi.guard.hooks import HOOKS
from kernelabi.guard.session import GuardOptions, Session
from kernelabi.project import settings
from kernelabi.project.settings import Settings

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_STUB_LIBRARY = 34  # CUDA_ERROR_STUB_LIBRARY
_HOOKS = HOOKS | {"multiprocessing.spawn": f"{__name__}:_hook_spawn"}

_lock = locks.new()
_sessions: list[Session] = []  # This holds the same session once for each open block.
_installed = contextlib.ExitStack()


@contextlib.contextmanager
def guarding(options: GuardOptions) -> Iterator[Session]:
    with _lock:
        if _sessions:
            session = _sessions[0]
        else:
            session = _new_session(options)
            _installed.enter_context(_hooked(session))
        _sessions.append(session)
    try:
        yield session
    finally:
        with _lock:
            _sessions.pop()
            if not _sessions:
                _installed.close()


def _hook_spawn(spawn: ModuleType, session: Session) -> contextlib.AbstractContextManager[None]:
    """Guard the processes that `multiprocessing` spawns. A forked one inherits the guard.

    A child unpickles its preparation data before it imports the program, so one more entry there
    can install the guard.
    """
    prepare = spawn.get_preparation_data

    class GuardOnUnpickling:
        def __reduce__(self) -> tuple[object, ...]:
            state = session.options, session.settings, session.uses_stand_ins
            return _guard_child, (*state, children.current().folder())

    def get_preparation_data(name: str) -> dict[str, object]:
        return {**prepare(name), "kernelabi": GuardOnUnpickling()}

    return patching.replaced(spawn, "get_preparation_data", get_preparation_data)


def _guard_child(options: GuardOptions, settings: Settings, on_cpu: bool, folder: str) -> None:
    """Install the guard for the whole life of a spawned process."""
    _sessions.append(Session(options, settings, uses_stand_ins=on_cpu))
    _installed.enter_context(_hooked(_sessions[0], folder))
    atexit.register(_installed.close)


@contextlib.contextmanager
def _hooked(session: Session, folder: str | None = None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(children.collecting(session, folder))
        hooked: set[ModuleType] = set()

        def hook(name: str, module: ModuleType) -> None:
            if module in hooked:  # Reloading a module keeps its hooked classes.
                return
            hooked.add(module)
            try:
                stack.enter_context(pkgutil.resolve_name(_HOOKS[name])(module, session))
            except (AttributeError, UnsupportedError) as error:
                session.unverified(name, f"This version of it cannot be guarded.\n{error}")

        if session.uses_stand_ins:
            stack.enter_context(standins.installed(session.options.sanitize))
        stack.enter_context(patching.on_import(_HOOKS, hook))
        yield


def sanitize_own_launches() -> None:
    """Make `--sanitize` also cover what a process launches through kernelabi itself."""
    os.environ["KERNELABI_DEVICE"] = "cpu+sanitize"


def _new_session(options: GuardOptions) -> Session:
    device = os.environ.get("KERNELABI_DEVICE", "")
    if device == "cpu+sanitize":
        options = dataclasses.replace(options, sanitize=True)
    on_cpu = options.sanitize or device == "cpu" or (not device and not _has_gpu())
    return Session(options, settings.load(), uses_stand_ins=on_cpu)


@functools.cache
def _has_gpu() -> bool:
    """Whether there is a GPU. A broken driver counts, so that the program's library reports it.

    A subprocess asks the driver, because the program may yet fork or set CUDA_VISIBLE_DEVICES, and
    neither works once CUDA has started.
    """
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    probe = f"import ctypes; print(ctypes.CDLL({_DRIVER!r}).cuInit(0))"
    answer = subprocess.run([sys.executable, "-IS", "-c", probe], capture_output=True, text=True)
    return answer.stdout.strip() not in (str(_NO_DEVICE), str(_STUB_LIBRARY))
