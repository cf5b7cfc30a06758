"""The release of PyCUDA that the stand-in follows."""

VERSION = (2026, 1)
VERSION_STATUS = ""
VERSION_TEXT = "2026.1"
