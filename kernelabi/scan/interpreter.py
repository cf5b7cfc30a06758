"""The interpreter's last layer: modules, functions, classes and objects.

Each function that `leads` selects is read once with unknown arguments, since any may be called. A
call with known ones, such as `declare("f", [c_int])`, reads it again with those. A module is read
when a name in it is first used.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from kernelabi.scan import imports, leads, models, parameters
from kernelabi.scan.expressions import TooLong
from kernelabi.scan.facts import Facts, Omission
from kernelabi.scan.models import cdefs, foreign, structures
from kernelabi.scan.models.table import Invocation
from kernelabi.scan.scopes import (
    BoundMethod,
    Definition,
    Imported,
    Instance,
    PythonClass,
    PythonFunction,
    PythonModule,
    Scope,
)
from kernelabi.scan.statements import Statements
from kernelabi.scan.values import (
    UNKNOWN,
    External,
    Handle,
    Place,
    Unknown,
    fingerprint,
    join,
)

MAX_FILE_BYTES = 16 << 20
MAX_CALL_DEPTH = 6
_MAX_ROUNDS = 4
_STEPS_PER_LINE = 500
_LEAST_STEPS = 100_000
_SHORT_LINES = 6  # a function this short is read for its result, whatever words it has
_KINDS = {"cached_property": "property"} | {
    name: name for name in ("property", "staticmethod", "classmethod")
}


def read(
    files: Iterable[Path], roots: Sequence[Path], advance: Callable[[], None] = lambda: None
) -> Facts:
    """`roots` are the project's folder, and then the others that it imports from."""
    interpreter = Interpreter(roots)
    words = {file: interpreter.words_of(file) for file in files}
    for attempt in range(_MAX_ROUNDS):
        known = len(interpreter.facts.leads)
        for file in words:
            if not words[file].isdisjoint(interpreter.facts.leads):
                interpreter.read(file)
            if not attempt:
                advance()
        if len(interpreter.facts.leads) == known:
            break
    interpreter.facts.settings = foreign.without_superseded(interpreter.facts.settings)
    cdefs.note_declarations(interpreter.facts)
    return interpreter.facts


class Interpreter(Statements):
    def __init__(self, roots: Sequence[Path]) -> None:
        self.facts = Facts(roots[0], leads=set(leads.FIRST))
        self.words_of = functools.cache(lambda file: leads.words_of(self._text(file)))
        self._lines: dict[Path, list[bytes]] = {}
        self._finder = imports.Finder(roots)
        self._modules: dict[Path, Scope] = {}
        self._read: set[Definition] = set()
        self._active: list[Definition] = []
        self._resolving: set[Imported] = set()

    def read(self, file: Path) -> None:
        self._read_bodies(self._module(file))

    # Modules

    def _text(self, file: Path) -> bytes:
        try:
            self.facts.files.add(file)
            if file.stat().st_size <= MAX_FILE_BYTES:
                return file.read_bytes()
            self._omit(file, 1, f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        except OSError as error:
            self._omit(file, 1, f"it cannot be read: {error.strerror}")
        return b""

    def _omit(self, file: Path, line: int, reason: str) -> None:
        self.facts.omissions.append(Omission(file.name, reason, Place(str(file), line)))

    def _module(self, file: Path) -> Scope:
        package = file.parents[file.stem == "__init__"] / "__init__.py"
        if file not in self._modules and self._defines_types(file) and package.is_file():
            self._module(package)
        if file not in self._modules:
            scope = self._modules[file] = Scope(file)
            scope.names.set("__file__", str(file))
            text = self._text(file)
            self._lines[file] = text.splitlines()
            with self._inside(scope, afresh=True):
                self.run(self._parsed(file, text))
            scope.is_open = False
        return self._modules[file]

    def _defines_types(self, file: Path) -> bool:
        """Such modules are read in the order in which Python would run them.

        Two of them may import each other, and then only that order gives each what it needs.
        """
        return file.is_file() and b"_fields_" in self.words_of(file)

    def _parsed(self, file: Path, text: bytes) -> list[ast.stmt]:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of a bad escape in a string
                return ast.parse(text).body
        except SyntaxError as error:
            self._omit(file, error.lineno or 1, f"it is not valid Python: {error.msg.rstrip('.')}")
        except (ValueError, MemoryError) as error:
            self._omit(file, 1, f"it is not valid Python: {str(error) or 'it nests too deeply'}")
        return []

    @contextlib.contextmanager
    def _inside(self, scope: Scope, afresh: bool = False) -> Iterator[None]:
        """With `afresh`, the work has its own allowance of steps, and fails alone."""
        before = vars(self).get("scope", scope), self._active, self.steps_left
        self.scope = scope
        try:
            if afresh:
                self._active = []
                self.steps_left = _LEAST_STEPS + _STEPS_PER_LINE * len(self._lines[scope.file])
            yield
        except (TooLong, RecursionError):
            if not afresh:
                raise
            self._omit(scope.file, 1, "it is too involved to be read to the end")
        finally:
            self.scope, self._active = before[:2]
            self.steps_left = before[2] if afresh else self.steps_left

    def load(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                dotted = alias.name if alias.asname else alias.name.partition(".")[0]
                self.scope.names.set(alias.asname or dotted, self._imported(dotted, 0))
            elif alias.name == "*":
                self.scope.stars.append(self._imported(node.module or "", node.level))
            else:
                module = self._imported(node.module or "", node.level)
                self.scope.names.set(alias.asname or alias.name, Imported(module, alias.name))

    def _imported(self, dotted: str, level: int) -> object:
        if not level and models.knows(dotted):
            return External(dotted)
        if path := self._finder.find(dotted, level, self.scope.file):
            if self.scope.parent is None and self._defines_types(path):
                self._module(path)
            return PythonModule(path)
        return UNKNOWN if level else External(dotted)

    def _global(self, module: PythonModule, name: str) -> object:
        path = module.path
        found = self._visible(self._module(path), name) if path.is_file() else UNKNOWN
        if isinstance(found, Unknown) and (path.is_dir() or path.stem == "__init__"):
            inner = self._finder.inside(path if path.is_dir() else path.parent, name)
            return PythonModule(inner) if inner else Unknown(name, path.stem)
        return found

    # Variables and attributes

    def variable(self, name: str) -> object:
        scope = self.scope
        while name not in scope.names and scope.parent:
            scope = scope.parent
        found = self._visible(scope, name)
        if not isinstance(found, Unknown) or found.holder:
            return found
        return Unknown(name) if name in scope.names else models.builtin(name)

    def _visible(self, scope: Scope, name: str) -> object:
        if name not in scope.names:
            found = (self._resolved(Imported(module, name)) for module in reversed(scope.stars))
            return next((each for each in found if models.is_exported(each)), UNKNOWN)
        value = scope.names[name]
        if isinstance(value, Imported):
            return self._resolved(value)
        is_certain = scope.is_open or isinstance(value, Handle) or scope.is_stable(name)
        return value if is_certain else UNKNOWN

    def _resolved(self, imported: Imported) -> object:
        if imported in self._resolving:  # modules import it from each other, or from themselves
            return UNKNOWN
        self._resolving.add(imported)
        try:
            return self.attribute(imported.module, imported.name)
        finally:
            self._resolving.remove(imported)

    def bind(self, name: str, value: object, place: Place) -> None:
        models.note_binding(name, value, place, self.facts)
        self.scope.names.set(name, value)

    def attribute(self, value: object, name: str) -> object:
        match value:
            case PythonModule():
                return self._global(value, name)
            case Instance():
                for writer in value.type.writers.get(name, ()):
                    if writer not in value.called:
                        self._run_writer(writer, value)
                if name not in value.attributes:
                    return self._member(value.type, name, value)
                held = value.attributes[name]
                # Other code may change a number or a flag, which would decide branches wrongly.
                return Unknown(name) if isinstance(held, int | float | Unknown | None) else held
            case PythonClass():
                return self._member(value, name, None)
            case PythonFunction(node=ast.FunctionDef() as node) if name == "__name__":
                return node.name
        return models.attribute(value, name)

    def _run_writer(self, method: PythonFunction, instance: Instance) -> None:
        instance.called.add(method)
        if method.lines <= _SHORT_LINES or self._is_lead(method):
            self._execute(method, parameters.unknown(method, instance))
        else:
            instance.attributes.update(dict.fromkeys(method.effects.stored, UNKNOWN))

    def _member(self, owner: PythonClass, name: str, instance: Instance | None) -> object:
        member = next(owner.member(name), None)
        if not isinstance(member, PythonFunction):
            return Unknown(name) if isinstance(member, Unknown | None) else member
        if member.kind == "classmethod":
            return BoundMethod(member, owner)
        if member.kind == "property":
            return self._inline(member, parameters.unknown(member, instance or UNKNOWN))
        return BoundMethod(member, instance) if instance and not member.kind else member

    def store(self, owner: object, name: str, value: object, place: Place) -> None:
        models.note_binding(name, value, place, self.facts)
        if isinstance(owner, Instance):
            owner.attributes[name] = join(owner.attributes.get(name, value), value)
        elif isinstance(owner, PythonClass):
            owner.members[name] = join(owner.members.get(name, value), value)
        elif isinstance(owner, type):
            structures.store(owner, name, value, place, self.facts)
        else:
            foreign.store(owner, name, structures.outside(value), place, self.scope, self.facts)

    # Definitions

    def define(self, node: Definition) -> PythonFunction:
        home = self.scope.parent if self.scope.is_class and self.scope.parent else self.scope
        defaults = {name: self.value(default) for name, default in parameters.defaults(node)}
        text = b" ".join(self._lines[home.file][node.lineno - 1 : node.end_lineno])
        function = PythonFunction(node, home, leads.words_of(text), defaults)
        home.bodies.append(function)
        return function

    def declare(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        self.facts.definitions.add(node.name)
        made = self._class(node) if isinstance(node, ast.ClassDef) else self.define(node)
        for decorator in reversed(node.decorator_list):
            kind = _KINDS.get(ast.unparse(decorator).rpartition(".")[2])
            if kind and isinstance(made, PythonFunction):
                made.kind = kind
            elif isinstance(wrapper := self.value(decorator), PythonFunction | BoundMethod):
                call = Invocation([made], {}, True, True, self.place(node), self.scope, self.facts)
                made = self.call(wrapper, call)
        self.scope.names.set(node.name, made)

    def _class(self, node: ast.ClassDef) -> object:
        bases = [self.value(base) for base in node.bases]
        home = self.scope.parent if self.scope.is_class and self.scope.parent else self.scope
        body, defined = Scope(self.scope.file, home, is_class=True), len(home.bodies)
        with self._inside(body):
            self.run(node.body)
        members = {name: self._visible(body, name) for name in list(body.names)}
        made = PythonClass(members, [base for base in bases if isinstance(base, PythonClass)])
        for method in home.bodies[defined:]:
            method.owner = method.owner or made
        real = structures.subclass(node.name, bases, members, self.place(node), self.facts)
        made.ctype = real if isinstance(real, type) else None
        return real or made

    def _read_bodies(self, scope: Scope) -> None:
        """Reads the functions that a scope defined, each with unknown arguments."""
        with self._inside(scope, afresh=scope.parent is None):
            for function in list(scope.bodies):
                if function.node not in self._read and self._is_lead(function):
                    self._read.add(function.node)
                    receiver: object = function.owner or UNKNOWN
                    if function.owner and function.kind != "classmethod":
                        receiver = function.owner.any_instance
                    arguments = parameters.unknown(function, receiver)
                    if fingerprint(arguments) not in function.results:
                        self._execute(function, arguments)

    def _is_lead(self, function: PythonFunction) -> bool:
        return not function.words.isdisjoint(self.facts.leads)

    # Calls

    def call(self, callee: object, invocation: Invocation) -> object:
        match callee:
            case PythonFunction():
                if callee.lines > _SHORT_LINES and not parameters.are_telling(invocation):
                    receiver = invocation[0] if isinstance(invocation[0], Instance) else UNKNOWN
                    return self._inline(callee, parameters.unknown(callee, receiver))
                return self._inline(callee, parameters.given(callee, invocation))
            case BoundMethod(function=function, receiver=receiver):
                arguments = [receiver, *(invocation.arguments or ())]
                return self.call(function, dataclasses.replace(invocation, arguments=arguments))
            case PythonClass():
                setup = next(callee.member("__init__"), None)
                is_lead = isinstance(setup, PythonFunction) and self._is_lead(setup)
                if not is_lead or not parameters.are_telling(invocation):
                    return callee.any_instance
                instance = Instance(callee)
                self.call(self._member(callee, "__init__", instance), invocation)
                return instance
            case Instance():
                return self.call(self._member(callee.type, "__call__", callee), invocation)
            case External("builtins.getattr"):
                if not isinstance(name := invocation[1], str):
                    return foreign.with_made_name(invocation[0], name, self.facts)
                self.facts.handed_on.add(name)
                return foreign.named_by(self.attribute(invocation[0], name), name, invocation.place)
            case External("builtins.setattr") if isinstance(name := invocation[1], str):
                self.store(invocation[0], name, invocation[2], invocation.place)
                return None
        seen = invocation.arguments and list(map(structures.outside, invocation.arguments))
        return models.call(callee, dataclasses.replace(invocation, arguments=seen))

    def _inline(self, function: PythonFunction, arguments: dict[str, object]) -> object:
        is_wanted = function.lines <= _SHORT_LINES or self._is_lead(function)
        is_recursive = self._active.count(function.node) > 1
        if not is_wanted or is_recursive or len(self._active) >= MAX_CALL_DEPTH:
            return UNKNOWN
        key = fingerprint(arguments)
        if key not in function.results:
            function.results[key] = self._execute(function, arguments, is_called=True)
        return function.results[key]

    def _execute(
        self, function: PythonFunction, arguments: dict[str, object], is_called: bool = False
    ) -> object:
        node = function.node
        settings = len(self.facts.settings)
        if isinstance(receiver := next(iter(arguments.values()), None), Instance):
            receiver.called.add(function)
        scope = Scope(function.scope.file, function.scope, is_called=is_called)
        scope.names.update(arguments)
        with self._inside(scope):
            self._active = [*self._active, node]
            if isinstance(node, ast.Lambda):
                scope.results.append(self.value(node.body))
            elif self.run(node.body):
                scope.results.append(None)
            scope.is_open = False
            self._read_bodies(scope)
        results = [UNKNOWN] if function.effects.yields else scope.results or [UNKNOWN]
        result = functools.reduce(join, results)
        if not isinstance(node, ast.Lambda):
            models.note_lead(node.name, result, self.facts)
            if any(each.function is None for each in self.facts.settings[settings:]):
                self.facts.leads.add(node.name.encode())  # its callers will say which function
        return result

    def forget_mutated(self, callee: object, node: ast.Call) -> None:
        function = callee.function if isinstance(callee, BoundMethod) else callee
        if not isinstance(function, PythonFunction):
            return
        names, effects = self.scope.names, function.effects
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        passed = [each.id for each in given if isinstance(each, ast.Name) and effects.mutated]
        for name in (*passed, *(effects.mutated - effects.assigned)):
            if isinstance(names.get(name), list | dict):
                names.set(name, UNKNOWN)
        for name in effects.shared if function.scope is self.scope else ():
            names.set(name, UNKNOWN)
