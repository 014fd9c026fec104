"""Where the audio starts in the first bytes of a file, after its container's header.

No audio library will do this on part of a file, or without being loaded into the app. Each
function gives the earliest offset at which audio can start, so one past the data means "not yet".
"""

from collections.abc import Callable
from typing import Literal

_MAX_HEADER_BYTES = 2**22  # room for a cover picture

_Data = bytes | bytearray
_MP3_KBPS = {  # of Layer III, for MPEG-1 and for the later versions
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0),
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0),
}
_MP3_RATES = (44_100, 48_000, 32_000, 44_100)  # of MPEG-1. MPEG-2 halves them, and 2.5 again.
_WEBM_PARENTS = (b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75", b"\xa0")  # Segment, Cluster, BlockGroup
_WEBM_BLOCKS = (b"\xa3", b"\xa1")


def audio_start(data: _Data) -> int | None:
    """0 if there is no header. None if the bytes are too few to tell.

    A header that is malformed, or too long, raises ValueError.
    """
    for magic, start_of in _FORMATS.items():
        if data.startswith(magic):
            return _within_limit(start_of(data))
    if data[4:8] == b"ftyp":
        return _within_limit(_mp4(data))
    is_cut_mp4 = len(data) < 8 and b"\0\0\0".startswith(data[:3]) and b"ftyp".startswith(data[4:])
    return None if is_cut_mp4 or any(magic.startswith(data) for magic in _FORMATS) else 0


def _within_limit(start: int) -> int:
    if start > _MAX_HEADER_BYTES:
        raise ValueError("the header is too long")
    return start


def _number(data: _Data, start: int, size: int, order: Literal["big", "little"] = "big") -> int:
    return int.from_bytes(data[start : start + size], order)


def _iff(data: _Data, name: bytes, order: Literal["big", "little"]) -> int:
    """WAV and AIFF are chunks, each with a name and a length, padded to an even size."""
    position = 12
    while position + 8 <= len(data) and data[position : position + 4] != name:
        if not data[position : position + 4].strip().isalnum():
            raise ValueError("not the name of a chunk")
        size = _number(data, position + 4, 4, order)
        position += 8 + size + size % 2
    return position + 8


def _caf(data: _Data) -> int:
    position = 8
    while position + 12 <= len(data) and data[position : position + 4] != b"data":
        position += 12 + _number(data, position + 4, 8)
    return position + 16


def _mp4(data: _Data) -> int:
    position = 0
    while position + 8 <= len(data) and data[position + 4 : position + 8] != b"mdat":
        position += max(_number(data, position, 4), 8)
    return position + 8


def _flac(data: _Data) -> int:
    position = 4
    while position + 4 <= len(data):
        is_last = data[position] & 0x80
        position += 4 + _number(data, position + 1, 3)
        if is_last:
            return position
    return position + 4


def _ogg(data: _Data) -> int:
    """A header page has a granule position of 0, or of -1 if its packet runs on."""
    position = 0
    while position + 27 <= len(data):
        if not data.startswith(b"OggS", position):
            raise ValueError("not an Ogg page")
        body = position + 27 + data[position + 26]
        if _number(data, position + 6, 8) not in (0, 2**64 - 1) or body > len(data):
            return body
        position = body + sum(data[position + 27 : body])
    return position + 27


def _webm(data: _Data) -> int:
    """An element is an id and a size. The leading zeros of each say how many bytes it takes."""
    position = 0
    while position < len(data):
        size_at = position + 9 - data[position].bit_length()
        if size_at >= len(data):
            return size_at
        name, width = data[position:size_at], 9 - data[size_at].bit_length()
        position = size_at + width
        if name in _WEBM_BLOCKS:
            return position + 4  # after the block's track, time and flags
        if name not in _WEBM_PARENTS and position <= len(data):
            position += _number(data, size_at, width) & ((1 << 7 * width) - 1)
    return position


def _id3(data: _Data) -> int:
    if len(data) < 10:
        return 10
    size = sum(byte << shift for byte, shift in zip(data[6:10], (21, 14, 7, 0), strict=True))
    end = 10 + size + (10 if data[5] & 0x10 else 0)  # that flag says there is a footer
    inner = audio_start(data[end:]) if end < len(data) else 0
    return len(data) if inner is None else end + inner


def _mp3(data: _Data) -> int:
    """An encoder may fill the first frame with facts about the file, and no sound."""
    if len(data) < 44 and not any(data[6:13]):  # in such a frame these bytes are all zero
        return 44
    if not any(tag in data[13:44] for tag in (b"Xing", b"Info", b"VBRI")):
        return 0
    version = data[1] >> 3 & 3
    is_mpeg_1 = version == 3
    rate = _MP3_RATES[data[2] >> 2 & 3] // {3: 1, 2: 2, 0: 4}[version]
    bytes_per_s = _MP3_KBPS[is_mpeg_1][data[2] >> 4] * 125
    return (1152 if is_mpeg_1 else 576) * bytes_per_s // rate + (data[2] >> 1 & 1)


_FORMATS: dict[bytes, Callable[[_Data], int]] = {
    b"RIFF": lambda data: _iff(data, b"data", "little"),
    b"RF64": lambda data: _iff(data, b"data", "little"),
    b"FORM": lambda data: _iff(data, b"SSND", "big") + 8,
    b".snd": lambda data: max(_number(data, 4, 4), 24),
    b"caff": _caf,
    b"fLaC": _flac,
    b"OggS": _ogg,
    b"\x1a\x45\xdf\xa3": _webm,
    b"#!AMR\n": lambda _: 6,
    b"#!AMR-WB\n": lambda _: 9,
    b"ID3": _id3,
    **{bytes([0xFF, second]): _mp3 for second in (0xFB, 0xFA, 0xF3, 0xF2, 0xE3, 0xE2)},
}
