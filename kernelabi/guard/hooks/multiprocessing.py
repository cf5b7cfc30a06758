"""Guards the processes that `multiprocessing` starts afresh. A forked one inherits the guard.

Such a process unpickles its preparation data before it imports the program, so one more entry
there puts the guard in place.
"""

from __future__ import annotations

import contextlib
from typing import Any

from kernelabi.guard import activation, children, patching
from kernelabi.guard.session import Session


class _Inheritance:
    def __init__(self, session: Session) -> None:
        self._session = session

    def __reduce__(self) -> tuple[Any, ...]:
        session, folder = self._session, children.family().folder()
        state = session.options, session.settings, session.uses_stand_ins
        return activation.guard_child, (*state, folder)


def hook(spawn: Any, session: Session) -> contextlib.AbstractContextManager[None]:
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        return {**prepare(name), "kernelabi": _Inheritance(session)}

    return patching.replaced(spawn, "get_preparation_data", get_preparation_data)
