"""Stage 2: type-checks Python's syntax, giving the checked tree or a CompileError.

program, signatures           whole functions, and those that they call
statements, ranges            control flow and loops
assignments, inference        variables, and the types of those that start as literals
expressions, access, writing  operators, attributes and subscripts, and what may be written
calls, deduction              functions, and the types that their arguments decide
builtins/                     constructors, complex numbers and the functions that are recognised
numbers, conversions          the type rules
scope, operands               the state and the values that all of these share
"""
