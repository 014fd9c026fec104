import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelvoice._agent.chunker import GROWING, Lengths, chunks


@given(
    st.lists(st.text('ab 다요.,3\n。、字"Dr', max_size=6), max_size=40),
    st.integers(1, 8),
    st.integers(0, 20),
)
def test_the_chunker_loses_no_character(tokens, least, more):
    found = list(chunks(tokens, [Lengths(least, least + more)]))
    assert "".join(found) == "".join(tokens)
    assert all(found)


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ((4, 40), ["It is 3.5 miles. ", "Ask Dr. Kim for 1,000 more! ", "Thanks."]),
        ((2, 8), ["Ask ", "Dr. Kim ", "for ", "1,000.50 ", "now"]),
        ((12, 40), ["Yes. We open at ten. ", "Goodbye."]),
        ((6, 30), ["We take cash and cards, ", "but we do not take any checks."]),
        ((4, 30), ["안녕하세요 ", "주문하신 상품은 내일 도착합니다 ", "감사합니다"]),
        ((4, 16), ["재고는 있지만 ", "배송이 조금 늦어질 수 있어요"]),
        ((2, 12), ["「こんにちは。」", "営業は十時からですが、", "日曜は休みです。", "どうぞ"]),
    ],
)
def test_where_it_cuts(lengths, expected):
    text = "".join(expected)
    for tokens in (text, [text]):
        assert list(chunks(tokens, [Lengths(*lengths)])) == expected


def test_the_first_chunk_is_short_and_no_chunk_passes_its_maximum():
    sizes = [len(chunk.strip()) for chunk in chunks("one two three four five " * 20)]
    assert sizes[:3] == pytest.approx([lengths.max_chars for lengths in GROWING], abs=5)
    assert all(size <= GROWING[min(n, 2)].max_chars for n, size in enumerate(sizes))
