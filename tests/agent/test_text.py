import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelvoice._agent.text import speakable_chunks, strip_fillers


@pytest.mark.parametrize(
    "chunks",
    [
        ["Yes, we do.", "Really!", "Anything else?"],
        ["One two three four five, six,", "seven"],
        ["a b c d e f g h i j k twelve", "thirteen."],
        ["It costs 3.5 or 1,000.", "Fine."],
    ],
)
def test_chunks(chunks):
    text = " ".join(chunks)
    assert list(speakable_chunks(text)) == list(speakable_chunks([text])) == chunks


def test_a_sentence_is_handed_over_without_waiting_for_the_next_token():
    tokens = iter(["Yes", ".", " More"])
    assert (next(speakable_chunks(tokens)), list(tokens)) == ("Yes.", [" More"])


@given(st.lists(st.text("ab1 .,?\n", max_size=5)))
def test_chunks_lose_no_character(tokens):
    assert "".join("".join(speakable_chunks(tokens)).split()) == "".join("".join(tokens).split())


def test_fillers():
    assert strip_fillers("Um, so is the umbrella uh well made") == "is the umbrella well made"
