"""Scripts, joined with the licences of the libraries among them."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from otelvoice._support.encoding import encode_json


class Script(NamedTuple):
    text: str
    digest: str  # by which a page's security policy allows it, and no other script


@cache
def script_of(*files: Path) -> Script:
    parts = []
    for file in files:
        if file.name.endswith(".min.js"):
            licence = file.with_name(file.name.replace("min.js", "LICENSE"))
            parts.append(f"/* {licence.stem}\n{licence.read_text('utf-8')}*/")
        parts.append(file.read_text("utf-8"))
    text = "\n".join(parts)
    return Script(text, base64.b64encode(hashlib.sha256(text.encode()).digest()).decode())


def embeddable(value: object) -> bytes:
    """JSON that cannot end the script element that holds it."""
    return encode_json(value).replace(b"<", b"\\u003c")
