"""Finds the header among the first rows of a sheet or a CSV file."""

import re
from collections.abc import Sequence
from typing import Any

from otelvoice.analysis._sources.vocabulary import DESCRIPTIONS, meaning_of, words_of

TITLE_LINES = 20
_MOST_WORDS = 10
_KNOWN = frozenset(name for names in DESCRIPTIONS.values() for name in names) | {"span id"}
_DATA = re.compile(r"[-+]?[\d.,]*\d$|.*(\d\d:\d\d|[{=])")


def header_score(cells: Sequence[Any]) -> tuple[int, int] | None:
    """The header is the first row with the highest score. None is for a row that cannot be it."""
    names = [cell for cell in cells if cell not in (None, "")]
    if not names or not all(isinstance(name, str) for name in names):
        return None
    own = [name for name in names if not name.lower().startswith("attributes.")]
    odd = sum(bool(_DATA.match(name)) or words_of(name).count(" ") >= _MOST_WORDS for name in own)
    known = sum(words_of(name) in _KNOWN or _is_a_time(name) for name in own)
    return (known, len(names)) if known >= 2 * odd else None


def _is_a_time(name: str) -> bool:
    meaning = meaning_of(name)
    return meaning.is_timing or meaning.says_time


def best_header(rows: Sequence[Sequence[Any]]) -> int | None:
    scores = {index: header_score(row) for index, row in enumerate(rows[:TITLE_LINES])}
    found = {index: score for index, score in scores.items() if score}
    return max(found, key=found.__getitem__, default=None)


def name_in(cell: Any) -> str:
    return "" if cell is None else str(cell).strip().lstrip("\ufeff")
