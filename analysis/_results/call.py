"""One call: its turns on one axis, in ms from the start of the call or of its recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otelvoice._model.record import Record
from otelvoice._support.errors import UserError
from otelvoice.analysis._results.calls import CallSummary, summarise
from otelvoice.analysis._results.waterfall import Waterfall, waterfall
from otelvoice.analysis._results.worst import WorstTurn, as_worst, worst_first
from otelvoice.analysis._sources.call_recordings import CallRecording
from otelvoice.analysis._turns.hashes import fingerprint
from otelvoice.analysis._turns.table import Turn, TurnTable
from otelvoice.exporters._perfetto.details import Details

MOST_TURNS = 500  # on one page
_GAP_MS = 1_000  # between turns that have no time of day
_FARTHEST_RECORDING_MS = 3_600_000


@dataclass(frozen=True)
class PlacedTurn:
    number: int  # in its call, from 1
    record: Record
    at_ms: float  # when the caller stopped speaking or, if they did not speak, when it began
    end_ms: float
    wait: WorstTurn
    waterfall: Waterfall


@dataclass(frozen=True)
class CallDetail:
    summary: CallSummary
    turns: list[PlacedTurn]
    worst_number: int | None
    has_times: bool  # otherwise the turns are only laid one after another
    recording: CallRecording | None
    recording_at_ms: float
    is_recording_placed: bool  # otherwise it is only assumed to start with the call


def find_call(turns: TurnTable, id: str) -> TurnTable:
    """By its id, the start of its id, or the id of a turn, span or trace in it."""
    if call := turns.take(turns["call_id"] == fingerprint(id)):
        return call
    exact, begun, every = (dict[str, None]() for _ in range(3))
    for record in turns.each_record():
        every[record.call_id] = None
        if id in (record.id, record.span_id, record.trace_id):
            exact[record.call_id] = None
        elif id and record.call_id.lower().startswith(id.lower()):
            begun[record.call_id] = None
    if len(found := list(exact or begun)) == 1:
        return find_call(turns, found[0])
    some = ", ".join((found or list(every))[:5]) + ", …" * (len(found or every) > 5)
    if found:
        raise UserError(f"{id!r} could be any of {len(found):,} calls: {some}")
    raise UserError(f"no call has the id {id!r}. The calls are {some}; --search finds one by words")


def call_detail(
    turns: Sequence[Turn], details: Details, recording: CallRecording | None, page: int = 1
) -> CallDetail:
    """The turns must be in time order."""
    table, records = TurnTable.of_turns(turns), [record for record, _ in turns]
    has_times = all(record.time for record in records)
    starts = [min(r.time or 0, r.start_unix_ms or np.inf) for r in records]
    origin = min(starts) if has_times else 0.0
    recorded = recording.start_unix_ms if recording and has_times else None
    if recorded is not None and not abs(recorded - origin) < _FARTHEST_RECORDING_MS:
        recorded = None
    origin = min(origin, recorded or origin)
    placed, reached = [], 0.0
    first = (page - 1) * MOST_TURNS
    for number, turn in enumerate(turns[first : first + MOST_TURNS], first + 1):
        record, wait = turn[0], as_worst(turn[0])
        at = (record.time or 0) - origin if has_times else _place_of(record, reached)
        length = max((wait.wait_ms or 0, *record.at.values()))
        reached = max(at + length, (record.end_unix_ms or 0) - origin if has_times else 0)
        placed.append(PlacedTurn(number, record, at, reached, wait, waterfall(turn, details)))
    is_from_audio = any("speech_end_s" in record.attributes for record in records)
    return CallDetail(
        summarise(table),
        placed,
        next((int(row) + 1 for row in worst_first(table, 1).rows), None),
        has_times or is_from_audio,
        recording,
        (recorded or origin) - origin,
        recorded is not None or is_from_audio,
    )


def _place_of(record: Record, reached: float) -> float:
    """A turn that was measured from a recording says where it is in that."""
    seconds = record.attributes.get("speech_end_s")
    if isinstance(seconds, int | float) and 0 <= seconds < 1e6:
        return seconds * 1000
    return reached + _GAP_MS * bool(reached)
