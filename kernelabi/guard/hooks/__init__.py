"""One hook for each library. Neither is imported until the program imports the library.

A hook is a function `(module, session)` that gives a context manager, within which the library's
calls are verified.
"""

# From the name of a library's module to its hook, as "module:function".
HOOKS: dict[str, str] = {}
