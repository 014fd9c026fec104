"""Picks and groups turns by their labels and times."""

import json
import math
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

from otelvoice._model.errors import UserError
from otelvoice._model.record import Record
from otelvoice.analysis._flat import utc_text
from otelvoice.analysis._traces import Turn

_FIELDS = ("id", "conversation_id", "status", "trace_id", "span_id")
_ALIASES = {"conversation": "conversation_id", "service.name": "service"}
_VALUES_SHOWN = 10
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


def label(record: Record, key: str) -> str | None:
    """`key` is matched exactly or, failing that, in any letter case."""
    value = record.attributes.get(key)
    if value is None:
        key = _ALIASES.get(key.lower(), key.lower())
        others = (value for name, value in record.attributes.items() if name.lower() == key)
        value = next(others, getattr(record, key) if key in _FIELDS else None)
    return None if value is None else unicodedata.normalize("NFC", _spell(value))


def select(
    turns: Sequence[Turn],
    conditions: Sequence[str],
    since: str | datetime | None = None,
    until: str | datetime | None = None,
) -> list[Turn]:
    records = _matching([record for record, _ in turns], conditions)
    if since or until:
        low = _unix_ms(since) if since else -math.inf
        high = _unix_ms(until) if until else math.inf
        times = [record.time for record in records if record.time is not None]
        records = [r for r in records if r.time is not None and low <= r.time < high]
        if not records:
            span = f"are from {utc_text(min(times))} to {utc_text(max(times))} UTC" if times else ""
            raise UserError(f"no turns lie in that time: these {span or 'have no time of day'}")
    selected = set(map(id, records))
    return [turn for turn in turns if id(turn[0]) in selected]


def _unix_ms(when: str | datetime) -> float:
    if isinstance(when, str):
        text = when.strip()
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", text):
            return (time.time() - float(ago[1]) * _SECONDS[ago[2]]) * 1000
        if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
            return float(text) * (1000 if float(text) < 1e11 else 1)
        try:
            when = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
        except ValueError:
            raise UserError(
                f"{when!r} is not a time: write 2026-03-01T09:30, or 2h for two hours ago"
            ) from None
    return (when if when.tzinfo else when.replace(tzinfo=timezone.utc)).timestamp() * 1000


def _matching(records: Sequence[Record], conditions: Sequence[str]) -> list[Record]:
    """Conditions on different keys must all hold; those on one key are alternatives."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for condition in conditions:
        key, equals, value = condition.partition("=")
        if not (key.strip() and equals):
            raise UserError(f"--where takes KEY=VALUE, not {condition!r}")
        wanted[key.strip()].add(unicodedata.normalize("NFC", value))
    selected = list(records)
    for key, values in wanted.items():
        _require_key(records, key)
        values |= {value.lower() for value in values if value in ("True", "False")}
        matching = [record for record in selected if label(record, key) in values]
        if not matching:
            found = _listed(filter(None, (label(record, key) for record in selected)))
            raise UserError(f"no turns match --where {' '.join(conditions)}: {key} is {found}")
        selected = matching
    return selected


def group(
    records: Sequence[Record], keys: Sequence[str]
) -> dict[tuple[str | None, ...], list[Record]]:
    """The largest group comes first."""
    for key in keys:
        _require_key(records, key)
    groups = defaultdict(list)
    for record in records:
        groups[tuple(label(record, key) for key in keys)].append(record)
    return dict(sorted(groups.items(), key=lambda item: (-len(item[1]), str(item[0]))))


def _require_key(records: Sequence[Record], key: str) -> None:
    if all(label(record, key) is None for record in records):
        keys = {key for record in records for key in record.attributes} | {"id", "status"}
        raise UserError(f"no turn has the attribute {key!r}: try {_listed(keys)}")


def _spell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _listed(values: Iterable[str]) -> str:
    distinct = sorted(set(values))
    more = ", …" if len(distinct) > _VALUES_SHOWN else ""
    return ", ".join(distinct[:_VALUES_SHOWN]) + more or "never set"
