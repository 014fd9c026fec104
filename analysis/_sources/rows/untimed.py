"""Finds the turns in a log that have no times, which would otherwise pass for other events."""

import re

from otelvoice.analysis._sources.table import Row
from otelvoice.analysis._sources.vocabulary import WAITS, described_by, meaning_of, words_of

_MOST_HELD = 1_000
_FAILED_TURN = re.compile(r"turn (error|failed|failure|timeout|timed out)")


class UntimedTurns:
    """A failed turn is often logged like the others, but without a wait."""

    def __init__(self) -> None:
        self._kinds: set[tuple[str, str]] = set()  # of the rows that have a wait
        self._labels: dict[str, re.Pattern[bytes]] = {}  # of the waits in a log's text
        self._held: list[tuple[int, Row]] = []

    def see_turn(self, row: Row) -> None:
        waits = [key for key in row if meaning_of(key).role in WAITS]
        if waits and len(self._kinds) < _MOST_HELD:
            self._kinds |= _kinds_of(row)
        for key in waits:
            if key not in self._labels and isinstance(row[key], str) and len(self._labels) < 10:
                self._labels[key] = re.compile(re.escape(key.encode(errors="replace")) + rb": \D")

    def see_other(self, row: Row, line: int) -> None:
        """Until a turn has been seen, any row may prove to be one."""
        if self._is_turn(row) or (not self._kinds and len(self._held) < _MOST_HELD):
            self._held.append((line, row))

    def has_bad_wait(self, text: bytes) -> bool:
        """Whether a line has words where others had their wait, as in `E2E: timeout`."""
        return any(label.search(text) for label in self._labels.values())

    def found(self) -> list[tuple[int, Row]]:
        return [(line, row) for line, row in self._held if self._is_turn(row)]

    def _is_turn(self, row: Row) -> bool:
        for key, kind in _kinds_of(row) if self._kinds else ():
            # A kind such as "metrics" may head other lines too.
            is_about_one = "turn" in words_of(kind).split()
            is_about_one |= any(described_by(what, row) for what in ("id", "error"))
            if is_about_one and ((key, kind) in self._kinds or _FAILED_TURN.match(words_of(kind))):
                return True
        return False


def _kinds_of(row: Row) -> set[tuple[str, str]]:
    keys = described_by("kind", row)[:1]
    return {(key, row[key]) for key in keys if isinstance(row[key], str)}
