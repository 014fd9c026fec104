"""Lays a view out for a terminal, with rich."""

import re
from typing import TextIO

import rich.table
from rich.console import Console
from rich.segment import Segments
from rich.text import Text

from otelvoice._support.encoding import printable
from otelvoice.analysis._views.layout import Cell, Table, View, text_and_tone

_STYLES = {"bold": "bold", "dim": "dim", "good": "green", "bad": "bold red", "warn": "yellow"}
_UNBROKEN = "\ue000"  # keeps a number with its unit, as rich would break at a no-break space
_UNLIMITED = 100_000  # columns: to fit a table to the screen, rich would cut its numbers short


def render(view: View, stream: TextIO) -> str:
    """With the colours and the width that suit the stream."""
    console = Console(file=stream)
    wide = console.options.update_width(_UNLIMITED)
    with console.capture() as captured:
        for section in filter(None, view):
            if isinstance(section, Table):
                console.print(Segments(console.render(_table(section), wide)), crop=False)
            else:
                console.print(*map(_text, section), sep="\n")
            console.print()
    lines = captured.get().replace(_UNBROKEN, " ").rstrip().splitlines()
    return "\n".join(line.rstrip() for line in lines)


def _table(table: Table) -> rich.table.Table:
    laid_out = rich.table.Table(box=None, pad_edge=False, header_style="dim")
    for title, side in zip(table.header, table.align, strict=True):
        laid_out.add_column(_text(title), justify="left" if side == "<" else "right")
    for row in table.rows:
        laid_out.add_row(*map(_text, row))
    return laid_out


def _text(cell: Cell) -> Text:
    text, tone = text_and_tone(cell)
    text = printable(text)  # rich would pass the escape codes in a label on to the terminal
    return Text(re.sub(r"(?<=\d) (?=m?s\b)", _UNBROKEN, text), _STYLES[tone] if tone else "")
