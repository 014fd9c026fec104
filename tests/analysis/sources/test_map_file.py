import pytest

from support.app import EPOCH_MS
from support.own_spans import mapped_records, span
from support.programs import ROOT


def test_the_example_map(app, cli, tmp_path):
    call = span("call", 0, 9000)
    for start in (1000, 5000):
        attributes = {"call.id": "c", "silence_ms": 400, "said": "hi", "city": "Oslo"}
        turn = span("handle_turn", start, start + 2000, call, **attributes)
        span("transcribe", start, start + 100, turn)
        span("chat gpt", start - 300, start + 20, turn, speculative=True, ttft=0.1)
        span(
            "chat gpt", start + 100, start + 900, span("agent", start, start + 999, turn), ttft=0.3
        )
        span("speak", start + 500, start + 1500, turn, events=[("first_byte", start + 650)])
        span("send_audio", start + 700, start + 1900, call)
    records = mapped_records(app, cli, tmp_path, (ROOT / "examples/map.toml").read_text())
    assert [list(record["stages"].values()) for record in records] == [
        [400, 100, None, 300, 250, 50, 0]
    ] * 2
    first = records[0]
    assert (first["conversation_id"], first["text"], first["attributes"]["city"]) == (
        "c",
        "hi",
        "Oslo",
    )
    assert "heard_ms" in first["inferred"]


def test_gen_ai_spans_need_only_the_turn_and_speech_end(app, cli, tmp_path):
    turn = span(
        "turn", 0, 2000, **{"gen_ai.conversation.id": "c", "stopped": EPOCH_MS / 1000 - 0.5}
    )
    for operation, start, end, first in (
        ("speech_to_text", 0, 100, {}),
        ("retrieval", 100, 150, {}),
        ("chat", 150, 900, {"gen_ai.response.time_to_first_chunk": 0.3}),
        ("text_to_speech", 500, 1500, {"gen_ai.response.time_to_first_chunk": 0.1}),
    ):
        span("any name", start, end, turn, **{"gen_ai.operation.name": operation}, **first)
    toml = 'turn = "turn"\n[instants]\nspeech_end = {attribute = "stopped", unit = "unix_s"}'
    (record,) = mapped_records(app, cli, tmp_path, toml)
    expected = {"transcript": 600, "retrieved": 650, "first_token": 950, "first_audio": 1100}
    assert (record["at"], record["conversation_id"]) == (pytest.approx(expected, abs=0.01), "c")


def test_a_long_chain_of_parents(app, cli, tmp_path):
    parent = span("turn", 0, 2000)
    for _ in range(3000):
        parent = span("wrapper", 0, 2000, parent)
    span("tts", 100, 300, parent)
    toml = 'turn = "turn"\nstages.tts = "tts"\ninstants.speech_end = {}'
    assert mapped_records(app, cli, tmp_path, toml)[0]["e2e_ms"] == 300


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("", "which span is the turn"),
        ('turn = "turn"', "must give speech_end"),
        ('turn = "turn"\n[instant]', "did you mean instants?"),
        ('turn = "turn"\ninstants.speach_end = {}', "did you mean speech_end?"),
        ('turn = "turn"\ninstants.speech_end = {attribute = "x_ms"}', "needs a unit"),
        ('turn = "turn"\ninstants.speech_end = {evnt = "x"}', "unknown field `evnt`"),
        ('turn = "trun"\ninstants.speech_end = {}', "the spans found are 'turn'"),
    ],
)
def test_a_wrong_map_says_what_is_wrong(app, cli, tmp_path, toml, message):
    span("turn", 0, 1)
    (tmp_path / "map.toml").write_text(toml)
    assert message in cli.error(
        "report", app.save(tmp_path / "spans"), "--map", tmp_path / "map.toml"
    )
