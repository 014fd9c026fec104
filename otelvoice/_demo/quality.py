"""Measures what speed may cost: misheard words, and wrong answers."""

import re
from collections.abc import Iterable, Sequence

from otelvoice._agent.normalise import in_digits
from otelvoice._agent.text import strip_fillers
from otelvoice._demo.queries import Query
from otelvoice._model.record import Record


def comparable(text: str) -> str:
    """Spells text so that "$25" and "twenty-five dollars" are equal."""
    text = re.sub(r"\$([\d,.]*\d)", r"\1 dollars", text.lower().replace("%", " percent"))
    text = re.sub(r"(?<=\d),(?=\d{3})|(?<=\d)(st|nd|rd|th)\b|'", "", in_digits(text))
    return " ".join(re.findall(r"\w+", text.replace("doctor", "dr")))


def error_rate(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> float | None:
    """The edit distance from what was said to what was heard, over the length of the first."""
    edits = length = 0
    for meant, heard in pairs:
        costs = list(range(len(heard) + 1))
        for row, wanted in enumerate(meant, 1):
            above, costs = costs, [row]
            for column, found in enumerate(heard):
                costs.append(
                    min(above[column] + (wanted != found), above[column + 1] + 1, costs[-1] + 1)
                )
        edits, length = edits + costs[-1], length + len(meant)
    return round(edits / length, 4) if length else None


def word_error_rate(records: Sequence[Record], queries: Sequence[Query]) -> float | None:
    """Filler words are left out, as the agent drops them."""
    texts = {query.name: query.text for query in queries if query.text}
    said = ((texts[r.id], r.text or "") for r in records if r.id in texts)
    return error_rate((_words(meant), _words(heard)) for meant, heard in said)


def facts_held(records: Sequence[Record], queries: Sequence[Query]) -> tuple[int, int]:
    """How many replies contain their query's fact, and how many queries have a fact."""
    facts = {query.name: comparable(query.fact) for query in queries if query.fact}
    held = [
        f" {facts[r.id]} " in f" {comparable(r.reply or '')} " for r in records if r.id in facts
    ]
    return sum(held), len(held)


def _words(text: str) -> list[str]:
    return comparable(strip_fillers(text)).split()
