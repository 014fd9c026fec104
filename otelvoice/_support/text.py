"""Text from users' files."""

import codecs


def detect_encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0:16:2], head[1:16:2]
    if len(head) >= 4 and all(even) and not any(odd):
        return "utf-16-le"
    if len(head) >= 4 and all(odd) and not any(even):
        return "utf-16-be"
    return "utf-8-sig"


def decode_text(content: bytes) -> str:
    encoding = detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError:  # what Windows programs save as "ANSI"
        return content.decode("cp1252" if encoding == "utf-8-sig" else encoding, errors="replace")
