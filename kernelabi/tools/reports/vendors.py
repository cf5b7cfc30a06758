"""Says so when a host type fits one vendor's layout of a struct, and not the other's."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from kernelabi.findings import Finding
from kernelabi.target import Target

_LANGUAGES = {"nvidia": "CUDA", "amd": "HIP"}
_FOR_BOTH = (
    "To suit both, give the struct one layout, with `alignas` or explicit padding. Or keep a host\n"
    "type for each vendor."
)


def contrasted(
    findings: Iterable[Finding], fitting: Iterable[str], failing: Iterable[str]
) -> list[Finding]:
    """Adds to each error the architectures that do and do not fit, if vendors divide them."""
    good, bad = sorted(set(fitting)), sorted(set(failing))
    ours, theirs = ({_LANGUAGES[Target.named(a).vendor] for a in each} for each in (good, bad))
    if not (ours and theirs and ours.isdisjoint(theirs)):
        return list(findings)
    remark = f"It fits {ours.pop()} ({', '.join(good)}), but not {theirs.pop()} ({', '.join(bad)})."

    def with_remark(finding: Finding) -> Finding:
        headline, newline, rest = finding.message.partition("\n")
        return replace(finding, message=f"{headline} {remark}{newline}{rest.rstrip()}\n{_FOR_BOTH}")

    return [with_remark(each) if each.severity == "error" else each for each in findings]
