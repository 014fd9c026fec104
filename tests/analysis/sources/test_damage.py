"""Any value may be of any type, in any reader."""

import os
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otelvoice import analysis

from support.shapes import SHAPES

TOKENS = (
    re.compile(r'"[^"]*"|[\w.-]+'),
    re.compile(r"\[[^][]*\]"),
    re.compile(r"\{[^{}]*\}"),
)
ODD = (
    *(
        "null",
        "true",
        "0",
        "-1",
        "1e308",
        "-1e308",
        "1e-320",
        "NaN",
        "Infinity",
        "9" * 30,
        "9" * 400,
    ),
    *(
        '""',
        '"x"',
        '"\\ud83d"',
        '"1,5"',
        '"inf"',
        "[]",
        "{}",
        "[1]",
        "[[]]",
        "[{}]",
        '{"a":{}}',
        "",
    ),
    *('"0001-01-01T00:00:00+23:59"', "1779552712", "1779552712000000000", "25:61:61", "0.0001"),
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(
    max_examples=int(os.environ.get("DAMAGED_FILES", 400)),
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.sampled_from(SHAPES), st.randoms(use_true_random=True))
def test_damage_gives_a_result_or_a_message(cli, save, text, random):
    for _ in range(random.randint(1, 3)):
        starts = [found for token in TOKENS for found in token.finditer(text)]
        found, other = random.choice(starts), random.choice(starts)[0]
        text = text[: found.start()] + random.choice([*ODD, *[other] * 5]) + text[found.end() :]
    try:
        records = analysis.records(path := save(text))
    except analysis.UserError:
        return
    analysis.report(path)
    assert cli("perfetto", path).code == 0
    for record in records:
        wait = record["heard_ms"] or record["e2e_ms"]
        assert wait is None or (record["status"] == "answered" and 0 < wait <= 3_600_000)
