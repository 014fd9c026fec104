"""The rows inside a JSON document: in a list under some key, or as a data frame saves them."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from otelvoice.analysis._sources.table import Row, flat, objects_in
from otelvoice.analysis._sources.vocabulary import WAITS, described_by, meaning_of

_DEEPEST = 4
_LONGEST_LABEL = 200
_ROWS_COMPARED = 50
_MOST_STAGES = 4  # a list of so few bare `latencies` may be one turn's stages
_NOT_TURNS = re.compile("warm|summar|stats|aggregat", re.IGNORECASE)
_ROW_KEY = re.compile(r"\d+|[0-9a-f]{16}")  # pandas' index: row numbers, or Phoenix's span ids
_HAS_NUMBER = re.compile(r"^(?!p\d+$|e2e|v2v).*\d")


class Nested(NamedTuple):
    key: str
    rows: list[Any]
    labels: Row  # what the objects around it say of every row
    is_list: bool
    parents: tuple[int, ...]  # the `id` of each object around it
    path: str  # the keys that lead to it


def frame_rows(value: Row) -> list[Row] | None:
    """Of pandas' `to_json` by columns (its default), by index or split; or of a list by column."""
    names, data = value.get("columns"), value.get("data", value.get("rows"))
    if isinstance(sheet := value.get("values"), list) and (rows := headed_rows(sheet)):
        return rows
    if isinstance(names, list) and isinstance(data, list) and _are(data, list):
        return [dict(zip(map(str, names), cells, strict=False)) for cells in data]
    first = next(iter(value.values()), None)
    if isinstance(first, dict) and first and _are(value.values(), dict):
        is_square = all(column.keys() == first.keys() for column in value.values())
        if is_square and all(map(_ROW_KEY.fullmatch, first)):
            return [{name: column[key] for name, column in value.items()} for key in first]
        if _are_ids(value):
            return [row if key.isdigit() else {"id": key} | row for key, row in value.items()]
    if isinstance(first, list) and first and _are(value.values(), list):
        columns = list(value.values())
        if all(len(c) == len(first) and not isinstance(c[0], dict | list) for c in columns):
            return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return None


def headed_rows(lists: list[Any]) -> list[Row] | None:
    """Of a list of lists whose first is a header, as Google Sheets gives."""
    if len(lists) > 1 and _are(lists, list) and lists[0] and _are(lists[0], str):
        return [dict(zip(lists[0], cells, strict=False)) for cells in lists[1:]]
    return None


def listed_waits(value: Row) -> list[Row] | None:
    """Of a call that has all its waits in one list, as in `{"id": "c", "e2e_ms": [900, 1200]}`."""
    if not any(isinstance(each, dict | list) for each in value.values()):
        return None
    waits, ranks = {}, {}
    for key, each in flat(value).items():
        meaning = meaning_of(name := key.removesuffix(".values"))
        if meaning.role in WAITS:
            ranks[name] = WAITS.index(meaning.role)
            is_list = isinstance(each, list) and not any(isinstance(n, dict | list) for n in each)
            if is_list and (meaning.words or len(each) > _MOST_STAGES):
                waits[name] = each
    # Beside such a list, a single figure with a vaguer name is the whole call's.
    if not waits or min(ranks[name] for name in waits) > min(ranks.values()):
        return None
    labels = _labels(value)
    return [labels | dict(zip(waits, row, strict=True)) for row in zip_longest(*waits.values())]


def nested_in(
    value: Row, labels: Row | None = None, parents: tuple[int, ...] = (), prefix: str = ""
) -> Iterator[Nested]:
    """Each object and each list of objects, before whatever is nested in it."""
    inner = {key: each for key, each in value.items() if each and isinstance(each, dict | list)}
    if not inner or len(parents) == _DEEPEST:
        return
    parents = (*parents, id(value))
    # Around a single event, an `id` is that of the database's row, and not the call's.
    of_one = (labels or {}) | _labels({key: each for key, each in value.items() if key != "id"})
    labels = (labels or {}) | _labels(value)
    for key, each in inner.items():
        path = prefix + key
        if isinstance(each, list):
            if isinstance(each[0], dict):
                yield Nested(key, each, labels, True, parents, path)
        elif len(each) > 1 and _are(each.values(), dict) and _are_ids(each):
            rows = [{"id": name} | row for name, row in each.items()]
            yield Nested(key, rows, labels, True, parents, path)
        else:
            yield Nested(key, [each], of_one, False, parents, path)
            yield from nested_in(each, labels, parents, f"{path}.")


def lists_like(best: Nested, lists: list[Nested]) -> list[Nested]:
    """`best`, and the other lists of such rows, as where there is one for each call.

    Each row then has its list's name as `group`. A list that only repeats rows is left out.
    """
    keys = _keys_in(best)
    alike = [
        each
        for each in lists
        if each is best or (not _NOT_TURNS.search(each.key) and _are_alike(_keys_in(each), keys))
    ]
    if len(alike) > 1:
        seen = set(map(repr, best.rows))
        alike = [
            each for each in alike if each is best or not seen.issuperset(map(repr, each.rows))
        ]
    if len(alike) == 1:
        return alike
    return [each._replace(labels={"group": each.path} | each.labels) for each in alike]


def _keys_in(nested: Nested) -> set[str]:
    return {key for row in objects_in(nested.rows[:_ROWS_COMPARED]) for key in flat(row)}


def _are_alike(a: set[str], b: set[str]) -> bool:
    return not any(meaning_of(key).role in WAITS for key in a ^ b) and 2 * len(a & b) >= len(a | b)


def _labels(value: Row) -> Row:
    """Its numbers are left out, as they sum up the rows. Its `id` is the call's."""
    calls = described_by("conversation_id", value)
    labels = {
        key: each
        for key, each in value.items()
        if (isinstance(each, str) and len(each) <= _LONGEST_LABEL)
        or (isinstance(each, int) and key in (*calls, "id"))
    }
    if "id" in labels:
        own = labels.pop("id")
        labels |= {} if calls else {"conversation_id": own}
    of_the_call = {*described_by("status", labels), *described_by("error", labels)}
    return {key: each for key, each in labels.items() if key not in of_the_call}


def _are(values: Any, kind: type) -> bool:
    return all(isinstance(each, kind) for each in values)


def _are_ids(by_id: Row) -> bool:
    """Rows by their ids, as in `{"speech_1a": {…}, "speech_2b": {…}}`."""
    return all(_HAS_NUMBER.search(key) for key in by_id)
