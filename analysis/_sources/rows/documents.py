"""The rows inside a JSON document: in a list under some key, or as a data frame saves them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from otelvoice.analysis._sources.table import Row
from otelvoice.analysis._sources.vocabulary import described_by

_DEEPEST = 4
_LONGEST_LABEL = 200
_ROW_KEY = re.compile(r"\d+|[0-9a-f]{16}")  # pandas' index: row numbers, or Phoenix's span ids
_HAS_NUMBER = re.compile(r"^(?!p\d+$|e2e|v2v).*\d")


class Nested(NamedTuple):
    key: str
    rows: list[Any]
    labels: Row  # what the objects around it say of every row
    is_list: bool
    parents: tuple[int, ...]  # the `id` of each object around it


def frame_rows(value: Row) -> list[Row] | None:
    """Of pandas' `to_json` by columns (its default), by index or split; or of a list by column."""
    names, data = value.get("columns"), value.get("data")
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


def nested_in(
    value: Row, labels: Row | None = None, parents: tuple[int, ...] = ()
) -> Iterator[Nested]:
    """Each object and each list of objects, before whatever is nested in it."""
    inner = {key: each for key, each in value.items() if each and isinstance(each, dict | list)}
    if not inner or len(parents) == _DEEPEST:
        return
    parents = (*parents, id(value))
    labels = (labels or {}) | _labels(value)
    for key, each in inner.items():
        if isinstance(each, list):
            if isinstance(each[0], dict):
                yield Nested(key, each, labels, True, parents)
        elif len(each) > 1 and _are(each.values(), dict) and _are_ids(each):
            rows = [{"id": name} | row for name, row in each.items()]
            yield Nested(key, rows, labels, True, parents)
        else:
            yield Nested(key, [each], labels, False, parents)
            yield from nested_in(each, labels, parents)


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
