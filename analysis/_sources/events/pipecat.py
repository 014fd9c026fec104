"""Pipecat's latency breakdowns, and its services' times to first byte."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otelvoice._model.record import Record
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.cells import first_text, is_unknown, numbers_in
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.source import EventFormat
from otelvoice.analysis._sources.table import Row, Rows, objects_in
from otelvoice.analysis._sources.tables import durations
from otelvoice.analysis._sources.tables.wrong_units import SHORTEST_STAGE_MS, is_believable
from otelvoice.analysis._sources.units import ms_from_seconds, unit_by_size, unix_ms
from otelvoice.analysis._sources.vocabulary import Role, described_by, meaning_of, words_of
from otelvoice.analysis._turns.extents import Extent

_PART_OF_KEY = {
    "endpointing_wait": Role.ENDPOINT,
    "turn_detection": Role.ENDPOINT,
    "waiting_for_user": Role.ENDPOINT,
    "transcription": Role.ASR,
    "llm_inference": Role.LLM_FIRST,
    "function_handler": Role.TOOL,
    "sentence_aggregation": Role.BUFFER,
    "speech_synthesis": Role.TTS_FIRST,
    "output_transport": Role.PLAYBACK,
}
# The letters alone would find an STT in ElevenLabsTTSService and in AWSTTSService.
_SERVICE = re.compile(r"(STT|ASR|LLM|TTS)(?=[A-Z][a-z]|[^A-Z]|$)|(?<![a-z])(stt|asr|llm|tts)")
_ROLE_OF_SERVICE = {"STT": Role.TRANSCRIPT, "ASR": Role.TRANSCRIPT, "LLM": Role.LLM_FIRST}
_NO_WAIT = (
    "Pipecat's TTFB metrics have no speech end and no total, and {}. Log each LatencyBreakdown "
    "from a UserBotLatencyObserver, or trace the bot with `otelvoice run`"
)


def is_breakdown(value: Row) -> bool:
    if "total_secs" in value:
        return not value.keys().isdisjoint(("contributions", "measured_from"))
    return "user_turn_start_time" in value and isinstance(value.get("ttfb"), list)


def read_breakdowns(table: Rows, file: InputFile) -> Iterator[Record]:
    calls, ids = (described_by(what, table.names)[:1] for what in ("conversation_id", "id"))
    for number, (line, row) in enumerate(zip(table.lines, table.rows(), strict=True), 1):
        record = Record(
            id=first_text(row, ids) or str(number), conversation_id=first_text(row, calls)
        )
        try:
            yield _from_breakdown(record, row)
        except ValueError as error:
            file.skipped.add(line, str(error), table.unit)


def _from_breakdown(record: Record, row: Row) -> Record:
    contributions, services = objects_in(row.get("contributions")), objects_in(row.get("ttfb"))
    began = row.get("user_turn_start_time") or next((c.get("start_time") for c in contributions), 0)
    record.start_unix_ms = unix_ms(began) or unix_ms(row.get("timestamp"))
    record.attributes = {"framework": "pipecat"} | {
        f"{name[0].lower().replace('stt', 'asr')}_model": service["model"]
        for service in services
        if isinstance(service.get("model"), str)
        and (name := _SERVICE.search(str(service.get("processor"))))
    }
    origin = row.get("measured_from") or ("user_silence" if began else "client_connected")
    if "client_connected" in str(origin).lower():
        record.status = "unprompted"
        return record
    record.speech_end_unix_ms = unix_ms(began)
    total = ms_from_seconds(row.get("total_secs"))
    if total is None and not is_unknown(row.get("total_secs")):
        raise ValueError(f"total_secs is {row['total_secs']!r:.50}, not a number")
    parts: dict[Role, float] = {}
    for each in contributions:
        if role := _PART_OF_KEY.get(str(each.get("key"))):
            parts[role] = parts.get(role, 0) + (ms_from_seconds(each.get("duration_secs")) or 0)
    if Role.TOOL in parts and Role.LLM_FIRST in parts:  # it is then the time of several requests
        parts[Role.LLM] = parts.pop(Role.LLM_FIRST)
    if total:
        return durations.answered(
            record, total, durations.known(parts), Extent.FRAMEWORK, played=True
        )
    return _without_total(record, row, services)


def _without_total(record: Record, row: Row, services: list[Row]) -> Record:
    """Earlier releases give no total, but say when the TTS began and how long it took."""
    first = {_role_of(service.get("processor")): service for service in reversed(services)}
    times = {
        role: ms_from_seconds(service.get("duration_secs"))
        for role, service in first.items()
        if role
    }
    parts = durations.known(times | {Role.ENDPOINT: ms_from_seconds(row.get("user_turn_secs"))})
    asked = unix_ms(first.get(Role.TTS_FIRST, {}).get("start_time"))
    if not (asked and record.speech_end_unix_ms and Role.TTS_FIRST in parts):
        return durations.incomplete(record, "no time is given for the answer")
    wait = asked + parts[Role.TTS_FIRST] - record.speech_end_unix_ms
    return durations.answered(record, wait, parts, Extent.FRAMEWORK)


def is_service_metric(value: Row) -> bool:
    """One `MetricsData`, or RTVI's message with lists of them."""
    if "processor" in value:
        return any(map(_is_value, value)) and _role_of(value["processor"]) is not None
    return any("processor" in each for each in objects_in(_inner(value).get("ttfb"))[:1])


@dataclass
class _Turn:
    call: str | None
    time: float | None
    parts: dict[Role, float] = field(default_factory=dict)


def read_service_metrics(table: Rows, file: InputFile) -> Iterator[Record]:
    turns: list[_Turn] = []
    latest: dict[str | None, _Turn] = {}
    for role, ms, call, time in _first_bytes(table, file):
        turn = latest.get(call)
        # Of several transcripts before the LLM is asked, the last is the one that it waited for.
        if turn is None or (role is Role.TRANSCRIPT and turn.parts.keys() - {role}):
            turn = latest[call] = _Turn(call, time)
            turns.append(turn)
        if role is Role.TRANSCRIPT:
            turn.time, turn.parts[role] = time and time - ms, ms
        elif role is Role.LLM_FIRST or Role.LLM_FIRST in turn.parts:
            turn.parts.setdefault(role, ms)
    if not any(len(turn.parts) == 3 for turn in turns):
        why = "here no turn has the TTFB of an STT, an LLM and a TTS to add up"
        raise UserError(f"{file.name}: {_NO_WAIT.format(why)}")
    file.explanations.append(
        "read Pipecat's metrics, with the wait as the STT's + the LLM's + the TTS's TTFB, in order"
    )
    for number, turn in enumerate(turns, 1):
        record = Record(id=str(number), conversation_id=turn.call, start_unix_ms=turn.time)
        record.attributes = {"framework": "pipecat"}
        if Role.TRANSCRIPT not in turn.parts:
            record.status = "unprompted"
        elif len(turn.parts) < 3:
            durations.incomplete(record, "no time is given for the answer")
        else:
            durations.answered(record, sum(turn.parts.values()), turn.parts, Extent.SERVICE_SUM)
        yield record


def _first_bytes(
    table: Rows, file: InputFile
) -> Iterator[tuple[Role, float, str | None, float | None]]:
    rows, lines, is_untyped = [], [], False
    for line, row in zip(table.lines, table.rows(), strict=True):
        kinds = [words_of(str(row[key])) for key in described_by("kind", row) if row[key]]
        found = [row | each for each in objects_in(_inner(row).get("ttfb"))]
        if "processor" in row:
            named = [key for key in row if "ttfb" in key.lower() and not is_unknown(row[key])]
            is_ttfb = any("ttfb" in kind for kind in kinds) or (named and not kinds)
            found, is_untyped = [row] if is_ttfb else [], is_untyped or not (kinds or named)
        rows += found
        lines += [line] * len(found)
    if is_untyped and not rows:
        why = "these do not say which values are TTFB, and which are processing time or usage"
        raise UserError(f"{file.name}: {_NO_WAIT.format(why)}")
    metrics = table.with_rows(rows, lines)
    names = [
        name
        for name in metrics.names
        if _is_value(name) and any(map(_is_scalar, metrics.column(name)))
    ]
    calls, clocks = (described_by(what, metrics.names)[:1] for what in ("conversation_id", "time"))
    for column in list(numbers_in(metrics, names[:1], file.name).values()):
        # Pipecat gives seconds, whatever name they were then saved under.
        unit = column.unit or unit_by_size(column.typical)
        unit = unit if is_believable(column.typical, unit, SHORTEST_STAGE_MS) else "s"
        for place, (row, ms) in enumerate(zip(rows, column.in_ms(unit).tolist(), strict=True)):
            if place in column.unreadable:
                file.skipped.add(lines[place], f"{column.name} is not a number", table.unit)
            elif 0 < ms < 1e12 and (role := _role_of(row.get("processor"))):  # it starts with zeros
                time = unix_ms(row.get(clocks[0])) if clocks else None
                yield role, round(ms, 3), first_text(row, calls), time


def _is_value(key: str) -> bool:
    meaning = meaning_of(key)
    return (
        words_of(key).startswith("value")
        or meaning.words == "ttfb"
        or meaning.role is Role.RESPONSE
    )


def _is_scalar(cell: Any) -> bool:
    return not is_unknown(cell) and not isinstance(cell, list | dict)


def _role_of(processor: Any) -> Role | None:
    found = _SERVICE.search(processor) if isinstance(processor, str) else None
    return _ROLE_OF_SERVICE.get(found[0].upper(), Role.TTS_FIRST) if found else None


def _inner(value: Row) -> Row:
    data = value.get("data")
    return data if isinstance(data, dict) else value


BREAKDOWNS = EventFormat("Pipecat's latency breakdowns", is_breakdown, read_breakdowns)
METRICS = EventFormat("Pipecat's metrics", is_service_metric, read_service_metrics, is_a_sum=True)
