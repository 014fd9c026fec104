"""Stored turns as a Perfetto trace."""

from collections.abc import Iterator, Sequence

from otelvoice._model.turn import NS_PER_MS
from otelvoice.analysis._turns.table import Turn
from otelvoice.exporters._perfetto.details import Details
from otelvoice.exporters._perfetto.events import chrome_trace
from otelvoice.exporters._perfetto.slices import Drawing, draw_record, draw_turn

_GAP = 500 * NS_PER_MS


def timeline(turns: Sequence[Turn], details: Details) -> bytes:
    return chrome_trace(drawings_of(turns, details))


def drawings_of(turns: Sequence[Turn], details: Details) -> Iterator[Drawing]:
    # Bare records have no time of day: they are laid one after another.
    next_free = round(min((r.time for r, _ in turns if r.time), default=0) * NS_PER_MS)
    for record, facts in turns:
        drawing = draw_turn(facts, details) if facts else draw_record(record, next_free)
        if record.time is None:
            next_free = max(piece.end or piece.start for piece in drawing.slices) + _GAP
        yield drawing
