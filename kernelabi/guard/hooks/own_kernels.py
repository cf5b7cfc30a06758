"""Notes that the program uses kernelabi's own kernels, which verify their arguments themselves.

They are not counted, since that would slow each launch. A kernel's first launch always goes through
`submission.verify`, so the hook sees that one and then removes itself.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from types import ModuleType

from kernelabi.abi.kinds import UnverifiedKind
from kernelabi.abi.verdict import LaunchRequest
from kernelabi.guard import patching
from kernelabi.guard.session import OWN_KERNELS, Session


def hook(submission: ModuleType, session: Session) -> AbstractContextManager[None]:
    verify = submission.verify

    def verify_and_note(request: LaunchRequest) -> object:
        if not any(isinstance(each.kind, UnverifiedKind) for each in request.signature.parameters):
            session.verified[OWN_KERNELS] = 1
            vars(submission)["verify"] = verify
        return verify(request)

    return patching.replaced(submission, "verify", verify_and_note)
