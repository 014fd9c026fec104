"""`--map` files."""

from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from otelvoice._assembly.mapped import MappedDialect, Moment, StageRule, TurnRule
from otelvoice._model.names import MARKS
from otelvoice._model.record import STAGE_OF_INSTANT
from otelvoice._support.errors import UserError
from otelvoice._support.text import suggest
from otelvoice.analysis._sources.toml import load_toml

_TABLES = ("turn", "stages", "instants", "columns")
_INSTANTS = tuple(dict.fromkeys((*MARKS, *STAGE_OF_INSTANT)))
_NO_TURN = 'it must say which span is the turn: write [turn] and span = "NAME"'

T = TypeVar("T")


class MapFile(NamedTuple):
    dialect: MappedDialect | None = None
    columns: tuple[str, ...] = ()  # as `--column` takes them


def read_map(path: Path) -> MapFile:
    return load_toml(path, "map", _parse)


def load_map(path: Path) -> MappedDialect:
    """For a reader of spans alone."""
    if (dialect := read_map(path).dialect) is None:
        raise UserError(f"the map {path}: {_NO_TURN}")
    return dialect


def _parse(document: dict[str, Any]) -> MapFile:
    tables = {name.lower(): table for name, table in document.items()}
    for name in tables.keys() - set(_TABLES):
        raise ValueError(f"{name!r} is not one of its tables{suggest(name, _TABLES)}")
    columns = _convert(tables.pop("columns", {}), dict[str, str], "columns")
    options = tuple(f"{field}={name}" for field, name in columns.items())
    return MapFile(_dialect(tables) if tables or not options else None, options)


def _dialect(tables: dict[str, Any]) -> MappedDialect:
    if "turn" not in tables:
        raise ValueError(_NO_TURN)
    stages, instants = (_convert(tables.get(name, {}), dict, name) for name in _TABLES[1:3])
    for name in instants.keys() - set(_INSTANTS):
        raise ValueError(f"{name!r} is not an instant{suggest(name, _INSTANTS)}")
    if "speech_end" not in instants:
        raise ValueError("[instants] must give speech_end, from which the wait is counted")
    return MappedDialect(
        _convert(tables["turn"], TurnRule, "turn"),
        {kind: _convert(rule, StageRule, f"stages.{kind}") for kind, rule in stages.items()},
        {name: _convert(rule, Moment, f"instants.{name}") for name, rule in instants.items()},
    )


def _convert(value: Any, kind: type[T], where: str) -> T:
    if isinstance(value, str | list) and kind in (TurnRule, StageRule):
        value = {"span": value}
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"in {where}: {error}") from None
