"""Compares host types directly with the C++ types that they are paired with.

A mismatch is explained with both layouts, the likely cause and a fix. Entries of a pair's `ignore`
that hide no difference are reported too.
"""

from __future__ import annotations

import ctypes
import difflib
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import typelayout
from kernelabi import cxx
from kernelabi.cxx.diagnostics import Missing
from kernelabi.cxx.source import Source
from kernelabi.cxx.unit import prepare
from kernelabi.errors import Error
from kernelabi.findings import Failure, Finding, exit_status, shown
from kernelabi.project.files import is_cxx, is_ptx, is_python
from kernelabi.project.jobs import BY_ONE_COMPILER
from kernelabi.project.settings import Pair
from kernelabi.tools.analysis import hosts
from kernelabi.tools.analysis.model import FileAnalysis
from kernelabi.tools.reports import places, vendors
from kernelabi.tools.reports.tally import omission
from typelayout import Difference, Layout, LayoutError
from typelayout.comparison import flexible
from typelayout.comparison.rules import omitted, unread
from typelayout.differences import side_by_side

_WIDTH = 96


class Host(NamedTuple):
    name: str
    place: Callable[[str], places.Place]  # finds the source line of a field, by its path
    layout: Layout
    is_ctypes: bool


def host_of(pair: Pair) -> Host:
    value, module = hosts.attribute(pair.host, pair.folder)
    name = pair.host.rpartition(":")[2]
    try:
        layout = typelayout.of(value)
    except LayoutError as error:
        raise Failure(f"`{name}`: {error}", *places.in_python(module.__file__, name)) from None
    is_ctypes = isinstance(value, type) and issubclass(value, ctypes.Structure | ctypes.Union)

    def place(path: str) -> places.Place:
        return places.in_python(module.__file__, name, path.partition(".")[0].partition("[")[0])

    return Host(name, place, layout, is_ctypes)


def check(pair: Pair, analyses: Sequence[tuple[Source, FileAnalysis]]) -> Iterator[Finding]:
    """Compares one pair with each of its definitions. Call it inside `hosts.importing`."""
    analyses = [(s, found) for s, found in analyses if pair.applies_to(s.path) and not is_python(s)]
    try:
        host = host_of(pair)
        devices = _definitions(pair.device, analyses)
        found, wrong = [], []
        for device, (source, analysis) in devices:
            where = f" (as in {_build_of(source)})" * (len(devices) > 1)
            found += (verdict := _verdict(pair, host, device, analysis, where))
            wrong += [device] * bool(exit_status(verdict))
        yield from _by_vendor(found, pair.device, wrong, analyses)
        if devices and not pair.optional:  # A file that was left out might need the waiver.
            others = (s.types_by_nvcc.get(pair.device) for _, s in analyses)
            layouts = [*(d for d, _ in devices), *map(typelayout.loads, filter(None, others))]
            yield from _idle_waivers(pair, host, layouts)
    except Error as error:
        yield hosts.finding_of(error)
    except LayoutError as error:
        yield Finding("failure", "failure", f"In the waivers of `{pair.device}`: {error}")


def _by_vendor(
    found: list[Finding],
    name: str,
    wrong: Sequence[Layout],
    analyses: Sequence[tuple[Source, FileAnalysis]],
) -> list[Finding]:
    """Says if the `wrong` layouts of a type are all one vendor's."""
    archs: dict[bool, list[str]] = {False: [], True: []}
    for source, analysis in analyses if wrong else ():
        if name in analysis.types and is_cxx(source) and source.language == "cuda":
            archs[typelayout.loads(analysis.types[name]) in wrong].append(source.arch)
    return vendors.contrasted(found, archs[False], archs[True])


def _build_of(source: Source) -> str:
    is_for_gpu = (source.command or source).language == "cuda"
    words = [shown(source.path or ""), f"for {source.arch}" * is_for_gpu]
    words.append(f"in the build `{source.build.strip()}`" * bool(source.build))
    return " ".join(filter(None, words))


def _verdict(
    pair: Pair, host: Host, device: Layout, analysis: FileAnalysis, where: str
) -> list[Finding]:
    """Compares one layout, but gives only a note if the result depends on the compiler."""
    found = list(compare(host, pair.device, device, where, pair.ignore))
    caveat = "" if exit_status(found) else analysis.caveat
    if other := analysis.types_by_nvcc.get(pair.device):
        is_wrong = bool(typelayout.compare(host.layout, typelayout.loads(other), pair.ignore))
        caveat = BY_ONE_COMPILER * (is_wrong != bool(exit_status(found)))
    return [omission(host.name, caveat, host.place(""))] if caveat else found


def _definitions(
    name: str, analyses: Sequence[tuple[Source, FileAnalysis]]
) -> list[tuple[Layout, tuple[Source, FileAnalysis]]]:
    """Returns each distinct layout of a type, with the first source that has it."""
    texts: dict[tuple[str, str | None, str], tuple[Source, FileAnalysis]] = {}
    for source, analysis in analyses:
        if name in analysis.types:
            key = analysis.types[name], analysis.types_by_nvcc.get(name), analysis.caveat
            texts.setdefault(key, (source, analysis))
    reasons = [analysis.missing[name] for _, analysis in analyses if name in analysis.missing]
    indescribable = [message for message, cause in reasons if cause == "indescribable"]
    if indescribable or (reasons and not texts):
        raise Failure((indescribable or reasons[0])[0])
    if texts or any(not analysis.is_whole for _, analysis in analyses):
        distinct = {(typelayout.loads(key[0]), *key[1:]): each for key, each in texts.items()}
        return [(key[0], each) for key, each in distinct.items()]
    if not analyses:
        raise Failure(f"There is no C++ source in which to look for `{name}`. Name one.")

    # No source mentions the type, so it is either built in, such as `float4`, or misspelt.
    built_in: dict[Layout, tuple[Source, FileAnalysis]] = {}
    for vendor in dict.fromkeys(source.vendor for source, _ in analyses):
        source = _likeliest(name, [source for source, _ in analyses if source.vendor == vendor])
        if isinstance(answer := cxx.search(source, [name])[name], Missing):
            raise answer.error()
        built_in.setdefault(answer, (source, FileAnalysis()))
    return list(built_in.items())


def _likeliest(name: str, sources: Sequence[Source]) -> Source:
    words = {word: s for s in sources if not is_ptx(s) for word in prepare(s).words(r"\w+")}
    close = difflib.get_close_matches(places.last_name(name), words, n=1)
    return words[close[0]] if close else sources[0]


def compare(
    host: Host, name: str, device: Layout, where: str = "", ignore: Sequence[str] = ()
) -> Iterator[Finding]:
    """Yields the differences as findings. In messages, `where` follows the native `name`."""
    from kernelabi.abi.diagnostics import matching

    device = flexible.fitted(device, host.layout)
    if differences := typelayout.compare(host.layout, device, ignore):
        headline = f"`{host.name}` does not match `{name}`{where}: {differences[0]}."
        message = f"{headline}\n{_explanation(host, device, differences)}"
        place = host.place(culprit.name if (culprit := differences[0].host) else "")
        yield Finding("error", "type-mismatch", message, *place, host.name)
        return
    if paths := omitted(host.layout, device, ignore):
        message = f"`{host.name}` has nothing for {matching.omission(paths, name)}"
        yield Finding("warning", "omitted-padding", message, *host.place(""), host.name)
    if paths := unread(host.layout, device, ignore):
        message = (
            f"`{host.name}` has data where `{name}`{where} has padding: "
            f"{', '.join(f'`{path}`' for path in paths)}. If it is padding, name it `_pad`."
        )
        yield Finding("warning", "unread-data", message, *host.place(paths[0]), host.name)


def _explanation(host: Host, device: Layout, differences: Sequence[Difference]) -> str:
    from kernelabi.abi.diagnostics import causes
    from typelayout.writers.dtype_source import dtype_source

    if host.is_ctypes:
        fix = "Fix: give it the device's fields, or generate it with `kernelabi bindings`."
    else:
        fix = f"Fix:\n    {host.name} = " + textwrap.indent(dtype_source(device), "    ").lstrip()
    cause = textwrap.fill(f"Cause: {causes.explain(host.layout, device, differences)}", _WIDTH)
    return f"\n{side_by_side(host.layout, device, differences)}\n\n{cause}\n{fix}"


def _idle_waivers(pair: Pair, host: Host, devices: Sequence[Layout]) -> Iterator[Finding]:
    """Reports each waiver that hides no difference, since it could hide a future mistake."""

    def verdict(waived: Sequence[str]) -> list[object]:
        return [
            judge(host.layout, flexible.fitted(device, host.layout), waived)
            for device in devices
            for judge in (typelayout.compare, unread, omitted)
        ]

    for path in pair.ignore:
        if verdict([other for other in pair.ignore if other != path]) == verdict(pair.ignore):
            message = f"The waiver of `{path}` in `{pair.device}` matches no difference. Remove it."
            yield Finding("failure", "failure", message, *host.place(path))
