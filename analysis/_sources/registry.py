"""Tells what a file holds by its content, and reads it."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.files import otlp_json
from otelvoice.analysis._sources.files.console import console_spans, is_console
from otelvoice.analysis._sources.files.jaeger import is_jaeger, jaeger_spans
from otelvoice.analysis._sources.files.otlp_protobuf import is_protobuf, read_protobuf
from otelvoice.analysis._sources.files.recordings import IsRecording, is_audio
from otelvoice.analysis._sources.files.zipkin import is_zipkin, zipkin_spans
from otelvoice.analysis._sources.input_file import InputFile, Shard, UnknownFormat
from otelvoice.analysis._sources.json_values import json_texts, parse_json
from otelvoice.analysis._sources.tables.csv_records import find_header, read_csv
from otelvoice.analysis._sources.tables.records import is_record, parse_record

Item = Span | Record

_LOOKS_LIKE_JSON = re.compile(rb'\{\s*("|$)|\[\s*([{\[]|$)')  # and not like "[INFO] …"
_EXPECTED = "spans (OTLP, console, Jaeger or Zipkin), turn records or a recording"
_LINES_BEFORE_GIVING_UP = 100_000

_JSON_FORMATS: tuple[tuple[str, Callable[[Any], bool], Callable[[Any], Sequence[Item]]], ...] = (
    ("OTLP", otlp_json.is_otlp, otlp_json.otlp_spans),
    ("console output", is_console, console_spans),
    ("Jaeger JSON", is_jaeger, jaeger_spans),
    ("Zipkin JSON", is_zipkin, zipkin_spans),
    ("turn record", is_record, lambda value: [parse_record(value)]),
)


class _NotOurs(ValueError):
    """A line of something else, as opposed to a damaged one of ours."""


def read(source: InputFile) -> Iterator[Item]:
    """A bad line costs that line. A file with no good one is `UnknownFormat`."""
    if not source.head:
        return iter(())
    if is_audio(source.head):
        raise IsRecording(f"{source.name}: a recording must be given as a file, and not zipped")
    if is_protobuf(source.head):
        return read_protobuf(source)
    if b"\0" in source.head[:512]:
        raise UnknownFormat(f"{source.name}: not {_EXPECTED}")
    header = find_header(source.head)
    return read_csv(source, *header) if header else _read_json(source)


def _read_json(source: InputFile) -> Iterator[Item]:
    bad: list[tuple[int, ValueError]] = []  # held back until it is known what kind of file this is
    any_good = is_log = False
    for number, text in json_texts(source):
        try:
            items = _items(text, source.shard)
        except UserError as error:
            raise UserError(f"{source.name}: line {number}: {error}") from None
        except ValueError as error:
            bad.append((number, error))
            if not any_good and len(bad) < _LINES_BEFORE_GIVING_UP:
                continue
            if not any_good:
                break
        else:
            any_good = True
            is_log = is_log or (b'"context"' in text[:512] and b'"start_time"' in text)
            yield from items
        for line, reason in bad:
            if not (is_log and isinstance(reason, _NotOurs)):
                source.skipped.add(line, str(reason))
        bad.clear()
    source.skipped.close()
    if bad:
        damaged = next((f" (line {n}: {e})" for n, e in bad if not isinstance(e, _NotOurs)), "")
        raise UnknownFormat(f"{source.name}: not {_EXPECTED}{damaged}")


def _items(text: bytes, shard: Shard) -> Sequence[Item]:
    if not _LOOKS_LIKE_JSON.match(text):
        raise _NotOurs("not JSON")
    if b'"resourceSpans"' in text[:32]:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return otlp_json.decode_spans(text, shard)
    try:
        return _of(parse_json(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _of(value: Any) -> Sequence[Item]:
    if isinstance(value, list):
        return [item for element in value for item in _of(element)]
    for name, recognises, parse in _JSON_FORMATS:
        if isinstance(value, dict) and recognises(value):
            try:
                return parse(value)
            except msgspec.ValidationError as error:
                raise ValueError(f"not valid {name}: {error}") from None
    raise _NotOurs("neither spans nor a turn record")
