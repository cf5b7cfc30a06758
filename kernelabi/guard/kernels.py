"""Verifies the launches of one kernel that another library runs.

A hook gets a signature by compiling the kernel's source again, and wraps it in a `GuardedKernel`.
That judges each launch, reports to the session, and learns plans that recognise repeated launches.
If the source cannot be read, an `Unreadable` takes the signature's place and launches go ahead.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernelabi import cxx
from kernelabi.abi.signature import Signature
from kernelabi.errors import AbiError
from kernelabi.guard import judging, library_modules, plans, sending
from kernelabi.guard.session import LAUNCHES, Session, caller
from kernelabi.nvidia import targets
from kernelabi.runtime.modules.module import Module


class Unreadable(NamedTuple):
    """Says why the guard has no module or no signature for a kernel."""

    reason: str


MADE_EARLIER = Unreadable("It was made before the guard began, so its source is not known.")


def compiled(make: Callable[[], Module]) -> Module | Unreadable:
    """Catch every error, since a failure of the guard's own compile must not stop the program."""
    try:
        return make()
    except Exception as error:
        return Unreadable(f"kernelabi cannot read its module.\n{error}")


def loaded(code: library_modules.CompiledCode) -> Module | Unreadable:
    return compiled(lambda: library_modules.load_compiled(code))


def signature_in(module: Module | Unreadable, name: str) -> Signature | Unreadable:
    if isinstance(module, Unreadable):
        return module
    try:
        return module[name].signature
    except Exception as error:
        return Unreadable(f"Its parameters are not known.\n{error}")


def arch_for(capability: str) -> str:
    """The GPU's architecture, such as "sm_90" for "90", or the default if CUDA 13 dropped it."""
    own = targets.parse(f"sm_{capability}")
    return own.real if own.is_supported else cxx.Source.arch


def is_called_by(*packages: str) -> bool:
    """Whether the calling code is in one of these packages, whose own kernels are not verified."""
    module = str(caller().f_globals.get("__name__"))
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


class GuardedKernel:
    """A hook calls `verify`. To save that call, it may test `fits` and count the launch itself."""

    def __init__(
        self,
        session: Session,
        library: judging.Sender,
        name: str,
        signature: Signature | Unreadable | None,
        format: str | None = None,
    ) -> None:
        """`signature` is None for a library's own kernel. Only a prepared call has a `format`."""
        self.fits: Callable[[Sequence[object]], object] = plans.never
        self._session = session
        self._library = library
        self._format = format
        self.name = name
        self._signature = signature
        if isinstance(signature, Signature):
            self.name = signature.name
            self._signature = judging.as_called(signature)
            self._plans = plans.Plans(self._signature)

    def verify(self, arguments: Sequence[object]) -> None:
        """Raise AbiError if the launch must not go ahead."""
        __tracebackhide__ = True
        session, signature = self._session, self._signature
        if self.fits(arguments):
            session.verified[LAUNCHES] += 1
        elif isinstance(signature, Signature):
            self._judge(signature, arguments)
        elif signature:
            self._signature = None  # The kernel is reported only once.
            session.unverified(self.name, signature.reason)

    def _judge(self, signature: Signature, arguments: Sequence[object]) -> None:
        __tracebackhide__ = True
        session, library, name = self._session, self._library, self.name
        try:
            if self._format is None:
                sent = library.send(arguments)
            else:
                sent = sending.by_pycuda_format(self._format, arguments)
        except sending.REFUSALS as error:  # The library goes on to raise its own error.
            what = self._unsendable(signature, arguments)
            session.unverified(name, f"{library.name} has no way to send {what}.\n{error}")
            return
        try:
            warnings, unverified = judging.judge(signature, library, sent, self._format)
        except AbiError as error:
            session.refuse(error, judging.RULE, name)
            return
        for warning in warnings:
            session.warn(warning, judging.RULE, name)
        if unverified:
            session.unverified(name, " ".join(unverified))
            return
        session.verified[LAUNCHES] += 1
        self._plans.learn(arguments, sent)
        self.fits = self._plans.fit

    def _unsendable(self, signature: Signature, arguments: Sequence[object]) -> str:
        """Name the argument that cannot be sent, which the library's own error does not."""
        if self._format is not None:
            return f'these arguments in the format "{self._format}"'
        with contextlib.suppress(TypeError):  # The arguments may not be a sequence at all.
            for parameter, argument in zip(signature.parameters, arguments, strict=False):
                try:
                    self._library.send([argument])
                except sending.REFUSALS:
                    return f"this `{type(argument).__name__}` for `{parameter.name}`"
        return "these arguments"
