"""Text for a terminal: aligned columns, colour if wanted, and users' text made harmless."""

import os
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TextIO

from otelvoice._support.encoding import printable
from otelvoice._support.numbers import milliseconds

Tone = Literal["bold", "dim", "good", "bad", "warn", "accent"]
_CODES = {"bold": "1", "dim": "2", "good": "32", "bad": "1;31", "warn": "33", "accent": "36"}

Cell = str | tuple[str, Tone]


def interval_text(
    interval: tuple[float | None, float | None], spell: Callable[[float | None], str] = milliseconds
) -> str:
    return " to ".join("?" if end is None else spell(end) for end in interval)


def text_of(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell[0]


@dataclass(frozen=True)
class Style:
    colour: bool = False
    blocks: bool = False

    @classmethod
    def of(cls, stream: TextIO) -> "Style":
        live = stream.isatty() and os.environ.get("TERM") != "dumb"
        is_unicode = "utf" in (stream.encoding or "").lower()
        return cls(colour=live and not os.environ.get("NO_COLOR"), blocks=live and is_unicode)

    def paint(self, text: str, tone: Tone | None = None) -> str:
        text = printable(text)
        return f"\x1b[{_CODES[tone]}m{text}\x1b[0m" if self.colour and tone and text else text

    def bar(self, share: float, width: int = 20) -> str:
        return ("█" if self.blocks else "#") * round(min(share, 1) * width)

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]], align: str) -> list[str]:
        """`align` has a `<` or a `>` for each column."""
        titles: list[Cell] = [(title, "dim") for title in header]
        cells = [[(c, None) if isinstance(c, str) else c for c in row] for row in [titles, *rows]]
        widths = [max(_width(text) for text, _ in column) for column in zip(*cells, strict=True)]
        lines = []
        for row in cells:
            parts = []
            for (text, tone), width, side in zip(row, widths, align, strict=True):
                painted, padding = self.paint(text, tone), " " * (width - _width(text))
                parts.append(painted + padding if side == "<" else padding + painted)
            lines.append("  ".join(parts).rstrip())
        return lines


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in printable(text)
    )
