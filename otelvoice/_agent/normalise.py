"""Writes a transcript as a person would: numbers in digits, and names as the shop spells them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 1_000, "million": 1_000_000}
_ANY = "|".join([*_VALUES, *_SCALES])
_NUMBER = re.compile(rf"\b(?:{_ANY})(?:(?:[ -]| and | point )(?:{_ANY}))*\b", re.IGNORECASE)
_INTRODUCTION = re.compile(r"\b(my name is|mister|missus|doctor) (\w+)", re.IGNORECASE)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+(?: [A-Z]\w+)*")
_MIN_SIMILARITY = 0.88


@dataclass(frozen=True)
class Normalised:
    text: str
    names_a_person: bool


class Normaliser:
    def __init__(self, paragraphs: Iterable[str]) -> None:
        self._names = {name.lower(): name for text in paragraphs for name in _NAME.findall(text)}

    def __call__(self, transcript: str) -> Normalised:
        text, people = _INTRODUCTION.subn(lambda m: f"{m[1]} {m[2].capitalize()}", transcript)
        return Normalised(" ".join(self._spell_names(in_digits(text).split())), bool(people))

    def _spell_names(self, words: list[str]) -> Iterator[str]:
        while words:
            for size in (3, 2, 1):
                heard = " ".join(words[:size]).lower()
                same_size = [name for name in self._names if name.count(" ") == size - 1]
                # A single word must match exactly, since short words are easily confused.
                if close := get_close_matches(
                    heard, same_size, 1, _MIN_SIMILARITY if size > 1 else 1
                ):
                    words[:size] = [self._names[close[0]]]
                    break
            yield words.pop(0)


def in_digits(text: str) -> str:
    """A lone "one" stays a word, since it is seldom a number, as in "which one"."""
    return _NUMBER.sub(lambda m: m[0] if m[0].lower() in ("one", *_SCALES) else _digits(m[0]), text)


def _digits(phrase: str) -> str:
    written, total, part, room = [], 0, None, 0  # `room`: what may still be added to `part`
    for word in [*re.split("[ -]", phrase.lower()), ""]:
        value = _VALUES.get(word)
        if word == "hundred":
            part, room = (part or 1) * 100, 100
        elif word in _SCALES:
            total, part, room = total + (part or 1) * _SCALES[word], 0, 1_000
        elif value and part is not None and value < room:
            part, room = part + value, 10 if value >= 20 else 0
        elif not (word == "and" and room >= 100):
            written += [] if part is None else [str(total + part)]
            written += {"and": [" and "], "point": ["."]}.get(word, [])
            total, part, room = 0, value, 10 if (value or 0) >= 20 else 0
    return "".join(written)  # numbers in a row are joined: "four two seven" is 427
