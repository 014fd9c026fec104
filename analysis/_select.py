"""Picks and groups turns by their labels, for `--where` and `--by`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from otelvoice._model.errors import UserError
from otelvoice._model.record import Record

_FIELDS = ("id", "conversation_id", "status", "trace_id", "span_id")
_ALIASES = {"conversation": "conversation_id", "service.name": "service"}
_VALUES_SHOWN = 10


def label(record: Record, key: str) -> str | None:
    if key not in record.attributes:
        key = _ALIASES.get(key, key)
    value = record.attributes.get(key, getattr(record, key) if key in _FIELDS else None)
    return None if value is None else _spell(value)


def select(records: Sequence[Record], conditions: Sequence[str]) -> list[Record]:
    """Conditions on different keys must all hold; those on one key are alternatives."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for condition in conditions:
        key, equals, value = condition.partition("=")
        if not (key.strip() and equals):
            raise UserError(f"--where takes KEY=VALUE, not {condition!r}")
        wanted[key.strip()].add(value)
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
