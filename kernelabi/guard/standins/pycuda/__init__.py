"""The stand-in for PyCUDA. This table says where each of its modules gets its names."""

MODULES: dict[str, tuple[str, ...]] = {}
ON_IMPORT: dict[str, str] = {}
