"""The agent's handling of words: before the LLM, and between it and the TTS."""

import re
from collections.abc import Iterable, Iterator

from otelvoice._agent.interfaces import Messages

PARAGRAPHS_RETRIEVED = 3
MAX_TOKENS = 60

_HESITATIONS = re.compile(r"\b(u[hm]+|erm?|ah+|hm+)\b[,.]?\s*", re.IGNORECASE)
_OPENERS = re.compile(r"^((so|well|oh|okay|ok)\b[,.]?\s*)+", re.IGNORECASE)
_WORD = re.compile(r"\S+")
_WORDS_BEFORE_COMMA = 5
_MAX_WORDS = 12
_EXAMPLES = (
    ("Is there a lift?", "The lift is by the main door. It goes to all three floors."),
    (
        "I have a dog, can I bring it.",
        "Pets are welcome on the terrace. We have water, but no food.",
    ),
    (
        "What is the fee for the pool?",
        "Swimmers pay a fee of six euros on weekdays. Show a pass at the gate, or buy one here.",
    ),
    ("Do you have why five", "Our network is free for guests. Ask at the desk for the password."),
)


def strip_fillers(transcript: str) -> str:
    return _OPENERS.sub("", _HESITATIONS.sub("", transcript).strip())


def prompt(question: str, notes: list[str]) -> Messages:
    # A 135M model invents prices when asked to answer, but it can pick out and repeat.
    context, asked = "\n\n".join(notes), question.rstrip(".?!")
    request = (
        f"Context:\n{context}\n\nQuestion: {asked[:1].upper()}{asked[1:]}?\n\n"
        "Copy the sentences from the context that answer the question."
    )
    return [
        {"role": "system", "content": "You are a helpful assistant."},
        {"role": "user", "content": request},
    ]


def short_prompt(question: str, passage: str) -> Messages:
    """Only the last message changes between turns, so the LLM can cache the others."""

    def request(question: str, passage: str) -> dict[str, str]:
        # With the question last, so small a model often answers from it and drops the facts.
        return {"role": "user", "content": f"Question: {question}\nCopy: {passage}"}

    messages = [{"role": "system", "content": "Reply with the text, word for word."}]
    for example in _EXAMPLES:
        messages += [request(*example), {"role": "assistant", "content": example[1]}]
    return [*messages, request(question, passage)]


def whole_answer(tokens: Iterable[str]) -> Iterator[str]:
    if text := "".join(tokens).strip():
        yield text


def speakable_chunks(tokens: Iterable[str]) -> Iterator[str]:
    """Cut at each sentence end, at a comma after more than five words, and at twelve words."""
    text = ""
    for token in tokens:
        text += token
        while cut := _first_cut(text):
            yield text[:cut].strip()
            text = text[cut:]
    yield from whole_answer([text])


def _first_cut(text: str) -> int | None:
    for count, word in enumerate(_WORD.finditer(text), 1):
        is_whole = word.end() < len(text)  # else the next token may continue it
        may_be_a_number = not is_whole and word[0][-2:-1].isdigit()  # as in 3.5 or 1,000
        ending = "" if may_be_a_number else word[0].rstrip("\"')")[-1:]
        if (
            ending in (".", "!", "?")
            or (ending == "," and count > _WORDS_BEFORE_COMMA)
            or (count >= _MAX_WORDS and is_whole)
        ):
            return word.end()
    return None
