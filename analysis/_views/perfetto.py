"""Stored turns as a Perfetto trace."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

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
    free_in_call: dict[str | None, int] = {}  # and so are turns that have only their call's
    for record, facts in turns:
        if facts:
            yield draw_turn(facts, details)
        elif record.time is None:
            yield (drawing := draw_record(record, next_free))
            next_free = _after(drawing)
        elif "start_unix_ms" in record.inferred:
            start = free_in_call.get(record.conversation_id, round(record.time * NS_PER_MS))
            yield (drawing := draw_record(replace(record, start_unix_ms=None), start))
            free_in_call[record.conversation_id] = _after(drawing)
        else:
            yield draw_record(record, 0)


def _after(drawing: Drawing) -> int:
    return max(piece.end or piece.start for piece in drawing.slices) + _GAP
