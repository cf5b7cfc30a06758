import json

import pytest


@pytest.fixture
def check(folder, needs_gxx):
    """The findings as (severity, file, line, message), without the notes unless they are wanted."""

    def check(status, command=".", notes=False):
        found = json.loads(folder.run(f"check {command} -j1 --format json", status))["findings"]
        rows = [(f["severity"], f["file"], f["line"], f["message"]) for f in found]
        return [row for row in rows if (row[0] == "note") == notes]

    return check
