"""Lays a view out as Markdown, as for a pull request."""

import re

from otelvoice._support.encoding import printable
from otelvoice.analysis._views.layout import Cell, Table, View, text_and_tone


def markdown(view: View) -> str:
    sections = (
        _table(section) if isinstance(section, Table) else "\n".join(map(_text, section))
        for section in filter(None, view)
    )
    return "\n\n".join(sections)


def _table(table: Table) -> str:
    rule = ["---" if side == "<" else "--:" for side in table.align]
    rows = (table.header, rule, *table.rows)
    return "\n".join(f"| {' | '.join(map(_text, row))} |" for row in rows)


def _text(cell: Cell) -> str:
    text, tone = text_and_tone(cell)
    text = re.sub(r"([\\`*\[\]<>|~])", r"\\\1", printable(text))
    return f"**{text}**" if tone in ("bold", "bad") else text
