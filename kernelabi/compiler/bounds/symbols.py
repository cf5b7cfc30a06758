"""The functions that `lower` defines, and whose calls this package understands."""

REQUIRE = "require$"  # It takes an i1, and then the parameters of a fault.
RECORD_FAULT = "record_fault$"
FAULT = {"message": "i32", "line": "i32", "first": "i64", "second": "i64"}
STOPPED = "%stopped"  # If faults unwind, this points at the flag that tells a function's callers.

# These are Python's `//` and `%` for signed integers. The type follows, as in "quotient$i64".
QUOTIENT = "quotient$"
REMAINDER = "remainder$"
