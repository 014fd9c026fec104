import pytest

from otelvoice._agent.normalise import Normaliser


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("two hundred and forty-five dollars", "245 dollars"),
        ("order four two seven oh", "order 427 oh"),
        ("three point five or one thousand two hundred", "3.5 or 1200"),
        ("between five and ten in twenty twenty six", "between 5 and 10 in 2026"),
        ("which one is on mil street", "which one is on Mill Street"),
        ("my name is kim", "my name is Kim"),
    ],
)
def test_transcripts_are_normalised(heard, written):
    assert Normaliser(["The door is on Mill Street."])(heard).text == written
