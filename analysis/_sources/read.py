"""Reads one file, in whichever registered format it has."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources import registry
from otelvoice.analysis._sources.input_file import InputFile, UnknownFormat
from otelvoice.analysis._sources.json_values import json_texts, parse_json
from otelvoice.analysis._sources.source import FileFormat, Item, JsonFormat

_LOOKS_LIKE_JSON = re.compile(rb'\{\s*("|$)|\[\s*([{\[]|$)')  # and not like "[INFO] …"
_LINES_BEFORE_GIVING_UP = 100_000


class _OtherLine(ValueError):
    """A line in no known format, as opposed to a damaged line in a known one."""


def read(file: InputFile) -> Iterator[Item]:
    """A bad line costs that line. A file with no good one raises `UnknownFormat`."""
    if not file.head:
        return iter(())
    formats = [each for each in registry.FORMATS if isinstance(each, FileFormat)]
    for binary in formats:
        if not binary.is_text and binary.recognises(file.head):
            return binary.read(file)
    file.to_utf8()
    if b"\0" in file.head[:512]:
        raise _unknown(file)
    for text in formats:
        if text.is_text and text.recognises(file.head):
            return text.read(file)
    return _JsonReader(file).items()


def _unknown(file: InputFile, why: str = "") -> UnknownFormat:
    known = ", ".join(each.name for each in registry.FORMATS)
    reason = why or f"it is not spans, turn records or a recording. The formats are: {known}"
    return UnknownFormat(f"{file.name}: {reason}")


class _JsonReader:
    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._formats = [each for each in registry.FORMATS if isinstance(each, JsonFormat)]
        self._is_log = False

    def items(self) -> Iterator[Item]:
        file, any_good = self._file, False
        bad: list[tuple[int, ValueError]] = []  # held back until the kind of file is known
        for number, text in json_texts(file):
            try:
                items = self._in_text(text)
            except UserError as error:
                raise UserError(f"{file.name}: line {number}: {error}") from None
            except ValueError as error:
                bad.append((number, error))
                if not any_good and len(bad) < _LINES_BEFORE_GIVING_UP:
                    continue
                if not any_good:
                    break
            else:
                any_good = True
                yield from items
            for line, reason in bad:
                if not (self._is_log and isinstance(reason, _OtherLine)):
                    file.skipped.add(line, str(reason))
            bad.clear()
        file.skipped.close()
        if bad:
            damaged = (f"line {n}: {why}" for n, why in bad if not isinstance(why, _OtherLine))
            raise _unknown(file, next(damaged, ""))

    def _in_text(self, text: bytes) -> Sequence[Item]:
        if not _LOOKS_LIKE_JSON.match(text):
            raise _OtherLine("it is not JSON")
        for each in self._formats:
            if each.read_text and (items := each.read_text(text, self._file.shard)) is not None:
                return items
        try:
            return self._in_value(parse_json(text))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def _in_value(self, value: Any) -> Sequence[Item]:
        if isinstance(value, list):
            return [item for element in value for item in self._in_value(element)]
        for each in self._formats:
            if isinstance(value, dict) and each.recognises(value):
                self._is_log |= each.in_logs
                try:
                    return each.read(value)
                except msgspec.ValidationError as error:
                    raise ValueError(f"it is not valid {each.name}: {error}") from None
        raise _OtherLine("it holds neither spans nor a turn record")
