import json
import unicodedata
from collections.abc import Mapping
from typing import Any

import msgspec

_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def _fall_back(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


_encoder = msgspec.json.Encoder(enc_hook=_fall_back)


def encode_json(value: Any) -> bytes:
    """UTF-8 JSON of whatever an app may have put on a span."""
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:  # a lone surrogate, as in a file name that was not UTF-8
        plain = msgspec.to_builtins(value, enc_hook=_fall_back)
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def printable(text: str) -> str:
    """The text with its control characters escaped, since they could redraw the terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)
