"""Finds turns by an id, a label or words said. Letter case and punctuation make no difference."""

import re
import unicodedata
from dataclasses import dataclass

from otelvoice._model.record import Record
from otelvoice._model.settings import SETTING_PREFIX
from otelvoice._support.errors import UserError
from otelvoice.analysis._turns.labels import label

LONGEST_SEARCH, _MOST_WORDS = 300, 8
# In a form that both Python and ClickHouse read.
SEPARATORS = "[\\x00-/:-@\\[-`{-~\u00a0¿¡«»\u2010-\u2027\u3000-\u3002\uff01\uff0c\uff1f]+"

_SEPARATORS = re.compile(SEPARATORS)
_SPAN_OR_TRACE_ID = re.compile("[0-9a-f]{16}|[0-9a-f]{32}")
_SHORT = 3  # a word of so few letters must match a whole word, or `de` would find `order`


def plain(text: str) -> str:
    return _SEPARATORS.sub(" ", unicodedata.normalize("NFKC", text).lower()).strip()


def searchable(record: Record) -> str:
    """Each field's words, between spaces. A line break keeps a phrase from spanning two fields."""
    ids = [record.call_id] + [record.id] * (record.id not in (record.call_id, record.span_id))
    labels = (str(v) for k, v in record.attributes.items() if not k.startswith(SETTING_PREFIX))
    fields = (*ids, *labels, record.text, record.reply, record.what_failed)
    return " " + " \n ".join(plain(field) for field in fields if field) + " "


@dataclass(frozen=True)
class Search:
    text: str

    def __post_init__(self) -> None:
        if len(self.text) > LONGEST_SEARCH:
            raise UserError(f"a search may be {LONGEST_SEARCH} characters long")

    @property
    def as_label(self) -> tuple[str, str] | None:
        key, equals, value = self.text.partition("=")
        return (key.strip(), value.strip()) if equals and key.strip() and value.strip() else None

    @property
    def as_span_or_trace_id(self) -> str | None:
        found = _SPAN_OR_TRACE_ID.fullmatch(self.text.lower())
        return found and found[0]

    def attempts(self) -> list[list[str]]:
        """Pieces that a turn must all have: the whole phrase or, if no turn has that, its words."""
        if not (phrase := plain(self.text)):
            return []
        attempts, digits = [[_piece(phrase)]], phrase.replace(" ", "")
        if digits.isdigit() and digits != phrase:  # a phone number, which is stored unspaced
            attempts.append([_piece(digits)])
        if 1 < len(words := list(filter(None, map(plain, self.text.split())))) <= _MOST_WORDS:
            attempts.append(list(map(_piece, words)))
        return attempts

    def among(self, records: list[Record]) -> list[bool]:
        """The server's index does the same, with the same order of attempts."""
        if (pair := self.as_label) and any(
            found := [label(r, pair[0]) == pair[1] for r in records]
        ):
            return found
        id = self.as_span_or_trace_id
        found = [bool(id) and id in (record.span_id, record.trace_id) for record in records]
        texts = list(map(searchable, records))
        for pieces in self.attempts():
            if any(found):
                break
            found = [all(piece in text for piece in pieces) for text in texts]
        return found

    def excerpt(self, record: Record) -> str | None:
        """What was said, if the search found the turn by that."""
        words = plain(self.text).split()
        said = filter(None, (record.text, record.reply, record.what_failed))
        return next(
            (text for text in said if any(_piece(w) in f" {plain(text)} " for w in words)), None
        )


def _piece(text: str) -> str:
    return f" {text} " if len(text) <= _SHORT and text.isascii() else text
