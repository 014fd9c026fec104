import json

import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes as they are, a list as JSON lines, and an object as a JSON document."""

    def write(content, name="input"):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        elif isinstance(content, dict):
            content = json.dumps(content, indent=2)
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
