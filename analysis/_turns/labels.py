"""The values by which turns are picked and grouped."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from otelvoice._model import names
from otelvoice._model.record import Record
from otelvoice._support.errors import UserError

# What every turn can be selected by, besides its own labels. Each has the places on the turn's
# span that hold it, of which the first that is set counts: a database looks there.
FIELDS = {
    "id": (names.TURN_ID, "span_id"),
    "conversation_id": (names.CONVERSATION,),
    "status": (names.STATUS,),
    "trace_id": ("trace_id",),
    "span_id": ("span_id",),
    "service": (names.SERVICE,),
}
_ALIASES = {"conversation": "conversation_id", "service.name": "service"}
_VALUES_SHOWN = 10


def field_named(key: str) -> str:
    return _ALIASES.get(key.lower(), key.lower())


def label(record: Record, key: str) -> str | None:
    """`key` is matched exactly or, failing that, in any letter case."""
    value = record.attributes.get(key)
    if value is None:
        key = field_named(key)
        others = (value for name, value in record.attributes.items() if name.lower() == key)
        value = next(others, getattr(record, key, None) if key in FIELDS else None)
    return None if value is None else unicodedata.normalize("NFC", spelled(value))


def parse_conditions(conditions: Sequence[str]) -> dict[str, set[str]]:
    """Conditions on different keys must all hold; those on one key are alternatives."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for condition in conditions:
        key, equals, value = condition.partition("=")
        if not (key.strip() and equals):
            raise UserError(f"--where takes KEY=VALUE, not {condition!r}")
        wanted[key.strip()].add(unicodedata.normalize("NFC", value))
        if value in ("True", "False"):
            wanted[key.strip()].add(value.lower())
    return wanted


def listed(values: Iterable[str]) -> str:
    distinct = sorted(set(values))
    more = ", …" if len(distinct) > _VALUES_SHOWN else ""
    return ", ".join(distinct[:_VALUES_SHOWN]) + more or "never set"


def spelled(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
