"""A file as people save it: perhaps compressed, perhaps UTF-16, perhaps with a byte order mark."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO

from otelvoice._support.errors import UserError
from otelvoice._support.text import detect_text
from otelvoice.analysis._sources.column_options import ColumnOptions
from otelvoice.analysis._sources.compression import BLOCK_BYTES, blocks, buffered, unpacked
from otelvoice.analysis._sources.span_sets import SpanSet

MAX_DOCUMENT_BYTES = 512 * 2**20  # one line, or one JSON document: each is held in memory
HEAD_BYTES = BLOCK_BYTES
_LINES_BYTES = 2**20
_WARNINGS_A_FILE = 5

Warn = Callable[[str], None]
Numbered = tuple[int, bytes]  # a line or a message
# Gives the spans of many texts, and says which texts those were. It leaves any text that is not
# plainly spans. If it raises `ValueError`, or one of the sets later does, all of them are left.
Decode = Callable[[Iterable[bytes]], tuple[Sequence[SpanSet], Sequence[bool]]]
Offer = Callable[[Iterator[Numbered], Decode], Iterator[Numbered]]


class UnknownFormat(UserError):
    """Not a trace file at all. In a folder, such a file is skipped."""


class Unreadable(UnknownFormat):
    """A file of which nothing could be read, because it is damaged."""

    def __init__(self, message: str, lines: int = 1) -> None:
        super().__init__(message)
        self.lines = lines


class IsSecondary(UnknownFormat):
    """Another program's table, log or call. A folder is read for these only if it has no spans."""


@dataclass
class Skipped:
    """What could not be read in one file. The first few are reported singly, then their count."""

    name: str
    warn: Warn
    places: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, line: int, why: str, unit: str = "line") -> None:
        self._add(f"{unit} {line}", f"{unit} {line} skipped: {why}")

    def add_part(self, why: str) -> None:
        """A part of unknown size, such as the end of a torn file."""
        self._add("a missing part", why)

    def _add(self, place: str, warning: str) -> None:
        self.places.append(place)
        if len(self.warnings) < _WARNINGS_A_FILE:
            self.warnings.append(f"{self.name}: {warning}")

    def close(self) -> None:
        for warning in self.warnings:
            self.warn(warning)
        if len(self.places) > _WARNINGS_A_FILE:
            self.warn(f"{self.name}: {len(self.places):,} lines skipped in all")


class InputFile:
    """The content of a file, unpacked. It can be read once; `head` is its start."""

    def __init__(
        self,
        name: str,
        file: IO[bytes],
        warn: Warn,
        columns: ColumnOptions | None = None,
    ) -> None:
        self.columns = columns or ColumnOptions()
        self.name = name
        self.warn = warn
        self.skipped = Skipped(name, warn)
        self.explanations: list[str] = []  # of how it was read; these are not warnings
        self.only_primary = False
        self.takes_many = False  # whether a reader may give `ManyRecords`
        # A reader passes its texts through this, which may decode some elsewhere and keep their
        # spans. Those come back empty, and the reader goes through the rest as ever.
        self.offer: Offer = lambda texts, _: texts
        self._continue_with(unpacked(name, file, self.skipped.add_part))

    def _continue_with(self, stream: io.BufferedReader) -> None:
        self.stream, self.head = stream, stream.peek(HEAD_BYTES)

    def to_utf8(self) -> None:
        """Converts UTF-16, UTF-32 and old Macs' line ends. Readers decode the rest as they go."""
        match = detect_text(self.head[:1024])
        if match and match.encoding.startswith(("utf_16", "utf_32")):
            text = codecs.iterdecode(blocks(self.stream), match.encoding, errors="replace")
            self._continue_with(buffered(part.encode() for part in text))
        if b"\r" in self.head.rstrip() and b"\n" not in self.head:
            lines = (block.replace(b"\r", b"\n") for block in blocks(self.stream))
            self._continue_with(buffered(lines))

    def lines(self) -> Iterator[tuple[int, bytes]]:
        number = 0
        # A stream's own `readline` is ten times slower wherever a line runs past its buffer.
        while lines := io.BytesIO(self.stream.read(_LINES_BYTES)).readlines():
            if not lines[-1].endswith(b"\n"):
                lines[-1] += self.stream.readline(MAX_DOCUMENT_BYTES + 1)
            for line in lines:
                number += 1
                if len(line) > MAX_DOCUMENT_BYTES:
                    raise self.too_large(f"line {number}")
                yield number, line

    def content(self) -> bytes:
        content = io.BytesIO()
        for block in blocks(self.stream):
            content.write(block)
            if content.tell() > MAX_DOCUMENT_BYTES:
                raise self.too_large("the table")
        return content.getvalue()

    def too_large(self, what: str) -> UserError:
        limit = MAX_DOCUMENT_BYTES // 2**20
        return UserError(f"{self.name}: {what} is over the limit of {limit} MiB: split it up")

    def require_secondary_wanted(self) -> None:
        if self.only_primary:
            raise IsSecondary(self.name)
