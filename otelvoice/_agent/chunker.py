"""Cuts the LLM's text into pieces for the TTS: a short first one, so that speech starts soon."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Lengths:
    """A chunk is over the maximum only if it is one long word, number or name."""

    min_chars: int
    max_chars: int


# Each chunk must play for as long as the next takes to write and to synthesise.
GROWING = (Lengths(6, 18), Lengths(12, 48), Lengths(24, 120))
EVEN = (Lengths(24, 120),)

_CLOSING = "\"')\\]\u201d\u2019\u300d\u300f\uff09"
_CLOSERS = f"[{_CLOSING}]*"
_WIDE_STOPS, _WIDE_COMMAS = "\u3002\uff01\uff1f", "\u3001\uff0c\uff1b\uff1a"
_KOREAN_SENTENCE = "니다|니까|[어아해세에예네까군지나데래]요|죠|[한된는이했있없었았겠]다"
_KOREAN_CLAUSE = (
    "지만|는데|은데|인데|으며|하며|이며|[하이있없했었았]고|[어아해라]서|[으시하다]면|므로"
)
# A break needs the next chunk's first character too, or "3." could be cut before "5" arrives.
_SENTENCE = re.compile(
    rf"(?:[.!?\u2026]{_CLOSERS}|{_KOREAN_SENTENCE})\s+(?=\S)"
    rf"|[{_WIDE_STOPS}]{_CLOSERS}\s*(?=[^\s{_WIDE_STOPS}{_CLOSING}])|\n\s*(?=\S)"
)
_CLAUSE = re.compile(
    rf"(?:[,;:]{_CLOSERS}|{_KOREAN_CLAUSE})\s+(?=\S)|[{_WIDE_COMMAS}](?!\d)\s*(?=\S)"
)
_WORD = re.compile(r"\s+(?=\S)|(?<=[\u3040-\u30ff\u4e00-\u9fff])(?=\w)")
_ABBREVIATION = re.compile(r"\b(?:Dr|Mrs?|Ms|Prof|St|Mt|Jr|vs|No|e\.g|i\.e|[A-Z])\.\s*$")


def chunks(tokens: Iterable[str], lengths: Sequence[Lengths] = GROWING) -> Iterator[str]:
    """Joined, they are the text. The last of `lengths` holds for all later chunks."""
    text, count = "", 0
    for token in tokens:
        text += token
        while cut := _cut(text, lengths[min(count, len(lengths) - 1)]):
            yield text[:cut]
            text, count = text[cut:], count + 1
    if text:
        yield text


def _cut(text: str, lengths: Lengths) -> int | None:
    def breaks(pattern: re.Pattern[str]) -> list[tuple[int, int]]:
        """For each possible cut: the chunk's length without outer spaces, and the position."""
        ends = (found.end() for found in pattern.finditer(text))
        return [
            (len(text[:end].strip()), end) for end in ends if not _ABBREVIATION.search(text, 0, end)
        ]

    def fitting(pattern: re.Pattern[str]) -> list[int]:
        return [
            end for size, end in breaks(pattern) if lengths.min_chars <= size <= lengths.max_chars
        ]

    if sentences := fitting(_SENTENCE):
        return sentences[0]
    if len(text.strip()) <= lengths.max_chars:
        return None
    if pauses := fitting(_CLAUSE) or fitting(_WORD):
        return pauses[-1]
    words = breaks(_WORD)
    shorter = [end for size, end in words if 0 < size <= lengths.max_chars]
    return shorter[-1] if shorter else next((end for size, end in words if size), None)
