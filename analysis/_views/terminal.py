"""Lays a view out for a terminal, with rich."""

import re
from collections.abc import Sequence
from typing import TextIO

import rich.table
from rich.console import Console, RenderableType
from rich.segment import Segments
from rich.text import Text

from otelvoice._support.encoding import printable
from otelvoice.analysis._views.layout import Cell, Table, Tone, View, text_and_tone

_STYLES = {"bold": "bold", "dim": "dim", "good": "green", "bad": "bold red", "warn": "yellow"}
_UNBROKEN = "\ue000"  # keeps a number with its unit, as rich would break at a no-break space
_UNLIMITED = 100_000  # columns: to fit a table to the screen, rich would cut its numbers short


class Style:
    """Makes text with the colours and the width that suit a stream."""

    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream)

    @classmethod
    def of(cls, stream: TextIO) -> "Style":
        return cls(stream)

    def render(self, view: View) -> str:
        sections = (
            self.table(section.header, section.rows, section.align)
            if isinstance(section, Table)
            else [line for cell in section for line in self._wrapped(cell)]
            for section in filter(None, view)
        )
        return "\n\n".join("\n".join(lines) for lines in sections)

    def paint(self, text: str, tone: Tone | None = None) -> str:
        return "".join(self._lines(_text((text, tone) if tone else text)))

    def table(self, header: Sequence[str], rows: Sequence[Sequence[Cell]], align: str) -> list[str]:
        table = rich.table.Table(box=None, pad_edge=False, header_style="dim")
        for title, side in zip(header, align, strict=True):
            table.add_column(_text(title), justify="left" if side == "<" else "right")
        for row in rows:
            table.add_row(*map(_text, row))
        return self._lines(table)

    def _wrapped(self, sentence: Cell) -> list[str]:
        text = _text(sentence)
        text.plain = re.sub(r"(?<=\d) (?=m?s\b)", _UNBROKEN, text.plain)
        return [line.replace(_UNBROKEN, " ") for line in self._lines(text, wrap=True)]

    def _lines(self, content: RenderableType, *, wrap: bool = False) -> list[str]:
        console = self._console
        options = console.options if wrap else console.options.update_width(_UNLIMITED)
        with console.capture() as captured:
            console.print(Segments(console.render(content, options)), crop=False)
        return [line.rstrip() for line in captured.get().splitlines()]


def _text(cell: Cell) -> Text:
    """rich would pass the escape codes in a user's label on to the terminal."""
    text, tone = text_and_tone(cell)
    return Text(printable(text), _STYLES[tone] if tone else "")
