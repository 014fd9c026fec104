"""Tells what a file holds by its content, and reads it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from otelvoice._model.errors import UserError
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice.analysis._readers import otlp_json
from otelvoice.analysis._readers.json_values import json_texts, parse_json
from otelvoice.analysis._readers.records import is_record, parse_record
from otelvoice.analysis._readers.source import Source, UnknownFormat

_EXPECTED = "OTLP JSON spans or turn records"
_LINES_BEFORE_GIVING_UP = 100_000

_decode_otlp = msgspec.json.Decoder(otlp_json.Request, strict=False).decode


class _NotOurs(ValueError):
    """Sound JSON, but of something else."""


def read(source: Source) -> Iterator[Span | Record]:
    """A bad line costs that line. A file with no good one is `UnknownFormat`."""
    if not source.head.strip():
        return
    if b"\0" in source.head[:512]:
        raise UnknownFormat(f"{source.name}: not {_EXPECTED}")
    before_first_good: list[tuple[int, ValueError]] | None = []
    for number, text in json_texts(source):
        try:
            items = _items(text)
        except UserError as error:
            raise UserError(f"{source.name}: line {number}: {error}") from None
        except ValueError as error:
            if before_first_good is None:
                source.skipped.add(number, str(error))
            elif len(before_first_good) < _LINES_BEFORE_GIVING_UP:
                before_first_good.append((number, error))
            else:
                break
            continue
        for line, earlier_error in before_first_good or ():
            source.skipped.add(line, str(earlier_error))
        before_first_good = None
        yield from items
    source.skipped.close()
    if before_first_good:
        line, first_error = before_first_good[0]
        why = "" if isinstance(first_error, _NotOurs) else f" (line {line}: {first_error})"
        raise UnknownFormat(f"{source.name}: not {_EXPECTED}{why}")


def _items(text: bytes) -> list[Span | Record]:
    if not text.startswith((b"{", b"[")):
        raise _NotOurs("not JSON")
    if b'"resourceSpans"' in text[:32]:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return list(otlp_json.spans_of(_decode_otlp(text)))
    value = parse_json(text)
    return [item for one in (value if isinstance(value, list) else [value]) for item in _of(one)]


def _of(value: Any) -> list[Span] | list[Record]:
    if isinstance(value, dict) and "resourceSpans" in value:
        try:
            return list(otlp_json.spans_of(msgspec.convert(value, otlp_json.Request, strict=False)))
        except (msgspec.ValidationError, RecursionError) as error:
            raise ValueError(f"not valid OTLP: {error}") from None
    if isinstance(value, dict) and is_record(value):
        return [parse_record(value)]
    raise _NotOurs("neither spans nor a turn record")
