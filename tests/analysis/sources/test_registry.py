"""A new source needs only its reader and its line in the registry."""

import pytest

from otelvoice._model.turn import NS_PER_MS, Endpoint, TurnFacts, Work
from otelvoice.analysis._sources import registry
from otelvoice.analysis._sources.source import JsonFormat

from support.cli import write_lines

SPEECH_END = 1_800_000_000 * 10**9


def read_call(call):
    def at(ms):
        return SPEECH_END + ms * NS_PER_MS

    return [
        TurnFacts(
            call["callId"],
            f"{number}",
            at(0),
            endpoints=[Endpoint(0, at(500), at(0))],
            work=[Work(1, "tts", at(500), at(ms), first_output=at(ms))],
        )
        for number, ms in enumerate(call["waits"])
    ]


@pytest.fixture
def calls(monkeypatch, tmp_path):
    source = JsonFormat("a platform's calls", lambda value: "callId" in value, read_call)
    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, source))
    return write_lines(tmp_path / "calls", [{"callId": "a", "waits": [700, 900]}] * 2)


def test_a_reader_of_facts_gets_whole_records_that_count_once(cli, calls):
    paths = [record["path"] for record in cli.records(calls)]
    assert paths == [{"endpoint": 500, "tts": 200}, {"endpoint": 500, "tts": 400}]


def test_its_turns_are_replayed_as_spans_are(cli, calls):
    prediction = cli.json("whatif", calls, "--cut", "tts=100")
    assert (prediction["whatif"]["replayed"], prediction["metrics"]["wait_ms"]["max"]) == (2, 800)
