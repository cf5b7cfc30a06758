"""DWARF to layouts and C functions, for device code and host code."""
