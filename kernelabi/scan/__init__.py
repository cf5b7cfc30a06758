"""Reads a project's Python without running it, for what it declares and sends to native code.

Real modules load a library or open a GPU when they are imported, so the text is interpreted
instead, over values that may be unknown. Types are built by the real ctypes, numpy and cffi.

facts                   what is found
imports                 from an import statement to a file of the project
values, scopes          what an expression may stand for
leads                   which code is worth reading
parameters              the arguments with which a function is read
syntax                  what a piece of code may change
expressions, statements, modules, interpreter    the interpreter, in four layers
models                  what Python's builtins and the libraries do with such values
"""
