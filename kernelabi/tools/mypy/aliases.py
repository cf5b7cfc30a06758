"""Reads `Vector, Row = Vec3[f32], Vec4[f32]` as two aliases, which mypy takes for variables."""

from __future__ import annotations

from mypy.exprtotype import TypeTranslationError, expr_to_unanalyzed_type
from mypy.nodes import IndexExpr, MypyFile, Var
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext
from mypy.types import Type

from kernelabi.tools.mypy import queries, syntax


def unpacked(module: MypyFile, variable: Var) -> Type | None:
    """Return the type that a variable names, if it is one of the language's."""
    if made := variable.type and queries.made_by(variable.type):  # Its module has been checked.
        found = queries.instance(made)
        return made if found and found.type.fullname.startswith(queries.STUBS) else None
    pairs = syntax.assignments(module.defs)
    match [value for target, value in pairs if syntax.variable_of(target) is variable]:
        case [value] if value:
            base = value.base if isinstance(value, IndexExpr) else value
            if syntax.name_of(base).startswith(queries.STUBS):
                try:
                    return expr_to_unanalyzed_type(value, Options(), allow_new_syntax=True)
                except TypeTranslationError:
                    return None
    return None


def analyze(type: Type, context: AnalyzeTypeContext) -> Type:
    return context.api.analyze_type(type)
