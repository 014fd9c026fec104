"""LiveKit's metrics, from Python or JavaScript: as objects, as rows, or as `log_metrics` prints."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otelvoice._assembly.values import as_flag
from otelvoice._model.record import Record
from otelvoice._model.turn import NS_PER_MS, unanswered_status
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.cells import first_text, numbers_in
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.source import EventFormat
from otelvoice.analysis._sources.table import Row, Rows, flat
from otelvoice.analysis._sources.tables import durations
from otelvoice.analysis._sources.tables.wrong_units import SHORTEST_STAGE_MS, is_believable
from otelvoice.analysis._sources.units import unit_by_size, unix_ms
from otelvoice.analysis._sources.vocabulary import Role, described_by, meaning_of, words_of
from otelvoice.analysis._turns.extents import Extent

_KIND = re.compile(r"(?:.* )?(eou|end of utterance|llm|tts|realtime)(?: ?model)?( ?metrics?)?")
_MEASURE = {
    "eou": Role.ENDPOINT,
    "llm": Role.LLM_FIRST,
    "tts": Role.TTS_FIRST,
    "realtime": Role.LLM_FIRST,
}
_ROLES = (*_MEASURE.values(), Role.TRANSCRIPT, Role.HOOK)
_IDS = ("speech id", "sequence id")
_BY_ORDER = "These metrics have no speech_id, so they are joined into turns by their order."


@dataclass
class _Event:
    kind: str
    speech: str | None
    call: str | None
    time: float | None  # Unix ms, at its end
    began: float | None
    times: dict[Role, float]
    cancelled: bool
    model: Any


@dataclass
class _Turn:
    id: str | None
    by_kind: dict[str, list[_Event]] = field(default_factory=dict)

    def first(self, kind: str) -> _Event | None:
        """Of those that gave any output."""
        events = [event for event in self.by_kind.get(kind, ()) if _MEASURE[kind] in event.times]
        return min(events, key=lambda event: event.began or 0, default=None)


def is_metric(value: Row) -> bool:
    return _kind_of(flat(value, depth=2)) is not None


def _kind_of(row: Row) -> str | None:
    texts = (row[key] for key in described_by("kind", row))
    found = [
        m for text in texts if isinstance(text, str) and (m := _KIND.fullmatch(words_of(text)))
    ]
    kinds = {"eou" if match[1].startswith("e") else match[1] for match in found}
    if len(kinds) != 1:
        return None
    (kind,) = kinds
    leaves = [key.rpartition(".")[2] for key in row]
    is_livekit = any(match[2] for match in found) or any(words_of(key) in _IDS for key in leaves)
    has_measure = any(meaning_of(key).role is _MEASURE[kind] for key in leaves)
    return kind if is_livekit and has_measure else None


def read_metrics(table: Rows, file: InputFile) -> Iterator[Record]:
    events = list(_events(table, file))
    if not any(event.kind == "eou" for event in events):
        raise UserError(
            f"{file.name}: it has LiveKit's metrics, but no eou_metrics with an "
            "end_of_utterance_delay, so the wait cannot be worked out. Log those too, or save "
            "the session report, or trace the agent with `otelvoice run`"
        )
    if all(event.time for event in events):
        events.sort(key=lambda event: event.time or 0)
    file.explanations.append(
        "read LiveKit's metrics, with the wait as end_of_utterance_delay + "
        "on_user_turn_completed_delay + the first ttft + the first ttfb"
    )
    for number, turn in enumerate(_turns(events), 1):
        if record := _record(turn, number):
            yield record


def _events(table: Rows, file: InputFile) -> Iterator[_Event]:
    rows = [flat(row, depth=2) for row in table.rows()]
    kinds = list(map(_kind_of, rows))
    # The last part of a nested name is the field's own: `metrics.ttft` is `ttft`.
    rows = [{key.rpartition(".")[2]: cell for key, cell in row.items()} for row in rows]
    leaves = table.with_rows(rows, table.lines)
    timed = [
        n for n in leaves.names if meaning_of(n).role in _ROLES or meaning_of(n).words == "duration"
    ]
    columns = numbers_in(leaves, timed, file.name)
    # Python's are in seconds and JavaScript's in ms, which its older releases do not say.
    measures = [c for c in columns.values() if c.meaning.role in _MEASURE.values() and c.known]
    usual = unit_by_size(
        max((c.typical for c in measures if not c.unit and c.typical > 0), default=0)
    )
    for column in measures:
        if not is_believable(column.typical, column.unit or usual, SHORTEST_STAGE_MS):
            raise UserError(
                f"{file.name}: the median of {column.name} is {column.typical:,.4g}, which cannot "
                "be in the unit that its name gives. Correct the name"
            )
    values = {name: column.in_ms(column.unit or usual).tolist() for name, column in columns.items()}
    ids = [name for name in leaves.names if words_of(name) in _IDS]
    ids = ids or [name for name in described_by("id", leaves.names) if "turn" in words_of(name)]
    calls, clocks = (described_by(what, leaves.names) for what in ("conversation_id", "time"))
    models = [name for name in leaves.names if words_of(name) in ("model name", "model")]
    for place, (kind, row) in enumerate(zip(kinds, rows, strict=True)):
        if kind is None:
            continue
        own = [columns[name] for name in row.keys() & columns.keys()]
        if bad := next((column for column in own if place in column.unreadable), None):
            why = f"{bad.name} is {bad.unreadable[place]!r:.50}, not a number"
            file.skipped.add(table.lines[place], why, table.unit)
            continue
        found = {c.meaning.role: ms for c in own if not math.isnan(ms := values[c.name][place])}
        time = next(filter(None, (unix_ms(row.get(name)) for name in clocks)), None)
        yield _Event(
            kind,
            first_text(row, ids),
            first_text(row, calls),
            time,
            time and time - found.get(Role.OTHER, 0),
            durations.known({role: found.get(role) for role in _ROLES}),
            as_flag(row.get("cancelled")),
            first_text(row, models),
        )


def _turns(events: list[_Event]) -> list[_Turn]:
    """In order of the caller's speech. An event with no id joins the last turn of its call."""
    turns: dict[object, _Turn] = {}
    latest: dict[str | None, _Turn] = {}
    eou_has_id = any(event.speech for event in events if event.kind == "eou")
    has_ids = {event.kind for event in events if event.speech and eou_has_id}
    for number, event in enumerate(events):
        key: object = (event.call, event.speech) if event.speech and eou_has_id else number
        if event.kind != "eou" and event.kind not in has_ids and event.call in latest:
            turn = latest[event.call]
        else:
            turn = turns.setdefault(key, _Turn(event.speech))
            if event.kind == "eou":
                turns[key] = turns.pop(key)
            if event.kind == "eou" or event.call not in latest:
                latest[event.call] = turn
        turn.by_kind.setdefault(event.kind, []).append(event)
    return list(turns.values())


def _record(turn: _Turn, number: int) -> Record | None:
    eou = turn.by_kind.get("eou", [None])[-1]
    llm, tts = turn.first("llm"), turn.first("tts")
    spoken = tts or turn.first("realtime")
    source = eou or spoken
    if source is None:  # a generation that was thrown away
        return None
    record = Record(id=turn.id or str(number), conversation_id=source.call)
    record.attributes = {"framework": "livekit"} | {
        f"{event.kind}_model": event.model for event in (llm, spoken) if event and event.model
    }
    if eou is None:
        record.status, record.start_unix_ms = "unprompted", source.began
        return record
    endpoint = eou.times.get(Role.ENDPOINT)
    record.start_unix_ms = eou.time and round(eou.time - (endpoint or 0), 3)
    if spoken is None:
        return _unanswered(record, turn)
    if endpoint is None:
        return durations.incomplete(record, "speech end is unknown")
    model = llm or turn.first("realtime")
    if model is None:
        return durations.incomplete(record, "the LLM's time to first token is unknown")
    if not (turn.id and spoken.speech):
        record.notes.append(_BY_ORDER)
    own = {_MEASURE[e.kind]: e.times[_MEASURE[e.kind]] for e in (model, tts) if e}
    wait = endpoint + eou.times.get(Role.HOOK, 0) + sum(own.values())
    parts = {role: ms for role, ms in eou.times.items() if role not in own}
    return durations.answered(record, wait, parts | own if tts else parts, Extent.STAGE_SUM)


def _unanswered(record: Record, turn: _Turn) -> Record:
    """LiveKit cancels the reply when the caller speaks again."""
    events = [event for events in turn.by_kind.values() for event in events]
    stopped = max((event.time or 0 for event in events if event.cancelled), default=0)
    record.status = "no_reply"
    if stopped and record.start_unix_ms:
        record.status = unanswered_status(round((stopped - record.start_unix_ms) * NS_PER_MS))
    return record


SOURCE = EventFormat("LiveKit's metrics", is_metric, read_metrics, is_a_sum=True)
