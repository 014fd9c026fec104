import pytest

from support.app import plain_turn
from support.cli import write_lines


@pytest.fixture
def turns(app, clock, tmp_path):
    """Ten answered turns that wait 1,000 to 1,900 ms, and two that are left out."""
    rows = [
        plain_turn(clock, n, ttft=100 * n, model="big" if n > 6 else "small").record()
        for n in range(1, 11)
    ]
    rows += [{"id": "hello", "status": "unprompted"}, {"id": "um", "status": "superseded"}]
    return write_lines(tmp_path / "turns.jsonl", rows)


@pytest.fixture
def forty_turns(app, clock, tmp_path):
    """Forty turns, four seconds or more apart, of which two have a slow LLM."""
    for number in range(40):
        plain_turn(clock, f"q{number}", ttft={7: 1300, 30: 2300}.get(number, 300))
    return app.save(tmp_path / "spans.jsonl")


@pytest.fixture
def budget(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "budget.toml").write_bytes(text.encode(encoding))
        return tmp_path / "budget.toml"

    return write
