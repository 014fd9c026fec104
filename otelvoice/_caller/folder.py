"""The output folder's turn records, which are added to those of earlier runs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from otelvoice._model.record import Record
from otelvoice._support.encoding import encode_json
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.folders import CALLER_SUMMARY, TURN_RECORDS


def earlier_turns(out: Path) -> list[bytes]:
    """The lines of earlier runs. Refuses a folder of other turns, which ours would hide."""
    if not (out / CALLER_SUMMARY).is_file():
        if any((out / name).is_file() for name in (TURN_RECORDS, "spans.jsonl")):
            raise UserError(f"{out} holds another run's spans or records: name another --out")
        return []
    path = out / TURN_RECORDS
    return list(filter(_is_ours, path.read_bytes().splitlines())) if path.is_file() else []


def write_turns(out: Path, earlier: list[bytes], records: Sequence[Record]) -> None:
    lines = [*earlier, *map(encode_json, records)]
    draft = out / f".{TURN_RECORDS}"
    draft.write_bytes(b"".join(line + b"\n" for line in lines))
    draft.replace(out / TURN_RECORDS)


def _is_ours(line: bytes) -> bool:
    """An agent that exports to this folder too adds records of its own, which its spans keep."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(line, type=Record).attributes.get("source") == "call"
    return True
