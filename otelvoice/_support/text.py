"""Text that users wrote or saved."""

import codecs
import difflib
import math
from collections.abc import Collection

from charset_normalizer import CharsetMatch, from_bytes

# With every code page allowed, a short text in Windows-1252 is often taken for another.
_NARROW = ["utf_8", "cp1252"]
# Almost any bytes are valid UTF-16, so these are allowed only with their mark or many zero bytes.
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def detect_text(content: bytes) -> CharsetMatch | None:
    head = content[:512]
    has_mark = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encodings = _WIDE if has_mark or 8 * head.count(0) > len(head) else _NARROW
    # No threshold: JSON, and logs with colour codes, look too untidy to pass the usual one.
    matches = from_bytes(content, cp_isolation=encodings, threshold=math.inf)
    # Valid UTF-8 is never an accident, though the library may rank it second in a short text.
    return min(matches, key=lambda match: match.encoding != "utf_8", default=None)


def decode_text(content: bytes) -> str:
    match = detect_text(content)
    return content.decode(errors="replace") if match is None else str(match)


def suggest(name: str, known: Collection[str]) -> str:
    """The end of a message about a name that is not known."""
    close = difflib.get_close_matches(name, known, n=1)
    return f": did you mean {close[0]}?" if close else f": use one of {', '.join(known)}"
