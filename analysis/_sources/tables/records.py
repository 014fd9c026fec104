"""Turn records. Those that lack fields are filled in from the fields that they have."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from otelvoice._model.record import (
    DURATION_FIELDS,
    LONGEST_SILENCE_MS,
    LONGEST_WAIT_MS,
    METRICS,
    RECORD_FORMAT,
    SINCE_ENDPOINT,
    SINCE_SPEECH_END,
    STAGE_OF_INSTANT,
    STAGES,
    Record,
)
from otelvoice._model.stages import split_wait
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.source import JsonFormat

_FIELDS = frozenset(Record.__struct_fields__)
_MEASURES = frozenset((*DURATION_FIELDS, "at", "stages"))
TOTALS = ("e2e_ms", "heard_ms", "first_audio_ms", "playback_ms")
_LARGEST = 2**64 / 1e6  # ms, in the 64 bits of nanoseconds that a span has
_NEVER_NEGATIVE = (
    "endpoint_ms",
    "llm_ttft_ms",
    "tts_ttfa_ms",
    "tool_ms",
    "discarded_ms",
    "barge_in_ms",
    *STAGES,
)


def is_record(fields: Mapping[str, Any]) -> bool:
    keys = set(map(_normal, fields))
    return "id" in keys and not keys.isdisjoint((*_MEASURES, "status"))


def parse_record(fields: Mapping[str, Any]) -> Record:
    """Raises `ValueError` if a field has the wrong type."""
    return completed(stated_record(fields), expects_total=has_total(fields))


def has_total(fields: Mapping[str, Any]) -> bool:
    """Whether there is a place for one, filled or not."""
    return not set(TOTALS).isdisjoint(map(_normal, fields))


def stated_record(fields: Mapping[str, Any]) -> Record:
    """With nothing filled in or checked but the types."""
    given, labels = {}, {}
    for key, value in fields.items():
        if _normal(key) in _FIELDS:
            given[_normal(key)] = value
        else:
            labels[key] = value
    if isinstance(given.get("format"), int) and given["format"] > RECORD_FORMAT:
        raise UserError(f"a record has format {given['format']}: upgrade otelvoice to read it")
    tidied = {key: _tidy(key, value) for key, value in given.items()}
    stated = {key: value for key, value in tidied.items() if value not in (None, "")}
    try:
        record = msgspec.convert(stated, Record, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(error) from None
    if unknown := record.stages.keys() - set(STAGES):
        raise ValueError(f"{min(unknown)!r} is not a stage: they are {', '.join(STAGES)}")
    record.attributes = labels | record.attributes
    record.stages = dict.fromkeys(STAGES) | record.stages
    return record


def completed(record: Record, *, expects_total: bool = True) -> Record:
    """Fills the record in or, if its times are impossible, makes it incomplete."""
    problems = _drop_non_numbers(record)
    is_only_text = "text_shown" in record.at and record.wait_ms is None
    if record.status == "answered" and not (problems or is_only_text):
        _fill_in(record)
        problems = _problems(record, expects_total)
    if problems:
        record.status, record.problems = "incomplete", record.problems + problems
        record.e2e_ms = record.heard_ms = record.perceived_ms = record.path = None
        record.stages = dict.fromkeys(STAGES)
    return record


def _drop_non_numbers(record: Record) -> list[str]:
    """Infinities and the like, on which no arithmetic can be done."""
    dropped = []
    for field in (*DURATION_FIELDS, "start_unix_ms", "speech_end_unix_ms", "end_unix_ms"):
        if not abs(getattr(record, field) or 0) < _LARGEST:
            setattr(record, field, None)
            dropped.append(field)
    for times in (record.at, record.stages, record.path or {}):
        for name in [name for name, ms in times.items() if not abs(ms or 0) < _LARGEST]:
            del times[name]
            dropped.append(name)
    return [f"{name} has an impossible value" for name in dropped[:1]]


@lru_cache(1_024)
def _normal(key: str) -> str:
    return key.strip().lower()


def _tidy(key: str, value: Any) -> Any:
    if key in ("id", "conversation_id") and isinstance(value, int | float):
        return str(value)
    if key == "status" and isinstance(value, str):
        return _normal(value)
    if key in ("at", "path", "stages") and isinstance(value, dict):
        return {name: ms for name, ms in value.items() if _tidy("", ms) is not None}
    if isinstance(value, float) and math.isnan(value):  # how pandas writes "unknown"
        return None
    return value


def _fill_in(record: Record) -> None:
    """Work out whichever of the instants, the totals and the stages follow from the others."""
    at = record.at
    for field, instant in SINCE_SPEECH_END.items():
        if (value := getattr(record, field)) is not None:
            at.setdefault(instant, value)
    for field, instant in SINCE_ENDPOINT.items():
        if (value := getattr(record, field)) is not None and instant in at:
            at.setdefault("endpoint", round(at[instant] - value, 3))
    if "endpoint" in at:
        for field, instant in SINCE_ENDPOINT.items():
            if (value := getattr(record, field)) is not None:
                at.setdefault(instant, round(at["endpoint"] + value, 3))
            elif instant in at:
                setattr(record, field, round(at[instant] - at["endpoint"], 3))
    for field, instant in SINCE_SPEECH_END.items():
        if getattr(record, field) is None:
            setattr(record, field, at.get(instant))
    if all(value is None for value in record.stages.values()):
        _fill_in_stages(record)


def _fill_in_stages(record: Record) -> None:
    if record.wait_ms is not None:
        record.stages, estimated = split_wait(record.at, record.wait_ms, record.inferred)
        record.inferred = list(dict.fromkeys(record.inferred + estimated))
        return
    # With no endpoint delay there is no wait, but the later stages are still known.
    since = {
        instant: value
        for field, instant in SINCE_ENDPOINT.items()
        if (value := getattr(record, field)) is not None
    }
    if since:
        end = since.get("playback_start", since.get("first_audio", max(since.values())))
        stages, _ = split_wait({"endpoint": 0.0, **since}, end)
        record.stages = stages | {STAGE_OF_INSTANT["endpoint"]: None, "unattributed": None}


def _problems(record: Record, expects_total: bool) -> list[str]:
    pairs = zip(METRICS[1:], record.metrics()[1:], strict=True)
    values = {name: value for name, value in pairs if value is not None}
    if not values or (expects_total and values.keys().isdisjoint((*TOTALS, *STAGES[1:]))):
        return ["no time is given for the answer"]
    impossible = [
        name
        for name, value in values.items()
        if not abs(value) <= LONGEST_WAIT_MS or (value < 0 and name in _NEVER_NEGATIVE)
    ]
    if (record.endpoint_ms or 0) > LONGEST_SILENCE_MS:
        impossible.append("endpoint_ms")
    if record.wait_ms is not None and record.wait_ms <= 0:
        impossible.insert(0, record.wait_field)
    return [f"{impossible[0]} has an impossible value"] if impossible else []


def _is_ours(fields: Mapping[str, Any]) -> bool:
    """A record that otelvoice did not write is read with the rest of its file, as a table."""
    return type(fields.get("format")) is int and is_record(fields)


SOURCE = JsonFormat("turn records", _is_ours, lambda fields: [parse_record(fields)])
