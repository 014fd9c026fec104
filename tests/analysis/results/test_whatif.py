import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import otelvoice
from otelvoice._model.build import build_record
from otelvoice.analysis._results.replay import Changes, predict

from support import random_turns
from support.app import plain_turn, work
from support.cli import write_lines
from support.stored import DATA


def whatif(cli, *arguments):
    result = cli("whatif", *arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def eager_turn(clock, ms):
    """A real dependency graph, run with the given durations: the LLM races the endpoint and ASR."""
    transcript, token = ms["endpoint"] + ms["asr_final"], ms["retrieve"] + ms["llm"]
    text = token + ms["text_buffer"]
    audio = max(transcript, text) + ms["tts"]
    turn, open = otelvoice.start_turn(), {}

    def start(kind):
        open[kind] = turn.start_stage(kind)

    events = [
        (0, lambda: start("retrieve")),
        (ms["retrieve"], lambda: (open["retrieve"].end(), start("llm"))),
        (ms["endpoint"], lambda: (turn.endpoint(silence_ms=ms["endpoint"]), start("asr_final"))),
        (transcript, lambda: open["asr_final"].end()),
        (token, lambda: open["llm"].first()),
        (text, lambda: turn.mark("first_text")),
        (max(transcript, text), lambda: start("tts")),
        (audio, lambda: open["tts"].first()),
        (audio + ms["playback"], lambda: turn.mark("playback_start")),
        (audio + 900, lambda: (open["llm"].end(), open["tts"].end(), turn.end())),
    ]
    now = 0
    for time, act in sorted(events, key=lambda event: event[0]):
        clock.sleep(time - now)
        now = time
        act()
    return turn


EAGER = {
    "endpoint": 500,
    "asr_final": 100,
    "retrieve": 80,
    "llm": 300,
    "text_buffer": 90,
    "tts": 150,
    "playback": 40,
}


@pytest.mark.parametrize("llm_ms", [300, 600])
@pytest.mark.parametrize("factor", [0.2, 2])
@pytest.mark.parametrize("kind", EAGER)
def test_the_prediction_is_what_happens_when_the_change_is_made(
    app, clock, tmp_path, cli, kind, factor, llm_ms
):
    before = EAGER | {"llm": llm_ms}
    eager_turn(clock, before)
    predicted = whatif(cli, app.save(tmp_path / "spans"), "--scale", f"{kind}={factor}")["metrics"]
    real = eager_turn(clock, before | {kind: before[kind] * factor}).record()
    for name in ("heard_ms", "e2e_ms", "llm_ttft_ms", "tts_ttfa_ms"):
        assert predicted[name]["p50"] == pytest.approx(real[name])
    assert {stage: predicted[stage]["p50"] for stage in real["stages"]} == pytest.approx(
        real["stages"]
    )


def test_the_ranking_gives_nothing_for_work_off_the_path(app, clock, tmp_path, cli):
    eager_turn(clock, EAGER)
    ranking = whatif(cli, app.save(tmp_path / "spans"))["whatif"]["ranking"]
    gains = {gain["kind"]: gain["p95_change_ms"] for gain in ranking}
    assert list(gains.items())[:3] == [("endpoint", -130), ("tts", -75), ("asr_final", -50)]
    assert gains["llm"] == gains["retrieve"] == 0
    assert cli("whatif", tmp_path / "spans").out.startswith(
        "Halving end-of-turn detection would save the most: 130 ms at p95."
    )


@pytest.mark.parametrize("form", ["spans", "records", "bare"])
def test_a_cut_and_a_scale_together(app, clock, tmp_path, cli, form):
    record = plain_turn(clock).record()
    bare = {key: record[key] for key in ("id", "at")}
    path = tmp_path / "turns"
    app.save(path) if form == "spans" else write_lines(path, [bare if form == "bare" else record])
    options = (path, "--cut", "llm=200", "--scale", "tts=0.5", "--cut", "retrieve=999")
    metrics = whatif(cli, *options)["metrics"]
    synthesis = 200 if form == "bare" else 120  # a bare record cannot tell it from buffering
    assert metrics["heard_ms"]["p50"] == 1200 - 200 - 50 - synthesis / 2
    assert (metrics["llm_first_token"]["p50"], metrics["retrieve"]["p50"]) == (100, 0)
    assert ("no spans to replay" in cli("whatif", *options).words) == (form != "spans")


@pytest.mark.parametrize("call", ["pipecat-seed1", "livekit-seed1"])
def test_a_frameworks_turns(cli, call):
    spans = DATA / call / "spans.jsonl.gz"
    before, after = cli.report(spans)["metrics"], whatif(cli, spans, "--cut", "tts=100")["metrics"]
    assert after["heard_ms"]["mean"] == pytest.approx(before["heard_ms"]["mean"] - 100, abs=0.01)


@settings(suppress_health_check=list(HealthCheck), max_examples=400)
@given(
    script=random_turns.steps, kind=st.sampled_from((*random_turns.KINDS, "endpoint", "untraced"))
)
def test_no_change_changes_nothing_and_less_work_never_costs(app, clock, script, kind):
    app.clear()
    facts = random_turns.perform(script, clock)._facts
    record = build_record(facts)
    if record.wait_ms is not None:
        for spans in (facts, None):
            same, less = (predict(record, spans, Changes({kind: factor})) for factor in (1, 0.5))
            assert same.wait_ms == pytest.approx(record.wait_ms, abs=0.002)
            assert less.wait_ms <= record.wait_ms + 0.002
            assert sum(filter(None, less.stages.values())) == pytest.approx(less.wait_ms, abs=0.01)


@pytest.fixture(params=["a stage decides", "the LLM decides", "bare"])
def worked_case(request, app, clock, tmp_path):
    """Deciding takes 400 ms, first text 300, synthesis 200, and playback 100."""
    if request.param == "bare":
        at = {"endpoint": 0, "transcript": 400, "first_token": 700, "first_audio": 900}
        return write_lines(tmp_path / "turns", [{"id": "a", "at": at, "heard_ms": 1000}])
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=0)
        work(turn, clock, "decide" if request.param == "a stage decides" else "llm", 400)
        turn.mark("decided")
        work(turn, clock, "llm", 300, first=250)
        turn.mark("first_text")
        work(turn, clock, "tts", 200, first=200)
        clock.sleep(100)
        turn.mark("playback_start")
    return app.save(tmp_path / "spans")


@pytest.mark.parametrize(
    ("lookup", "waits", "verdict"),
    [
        (20, [540, 740, 580], "cache pays: the mean wait is 140 ms shorter than with the text"),
        (250, [770, 970, 810], "not pay: the mean wait is 90 ms longer than with the text"),
    ],
)
def test_whether_a_cache_pays(cli, worked_case, lookup, waits, verdict):
    options = (worked_case, "--cache", f"audio=0.8,{lookup}", "--cache", "text=1,20")
    text, audio = whatif(cli, *options)["whatif"]["caches"]
    assert (text["without_ms"], text["mean_ms"], text["pays"]) == (1000, 720, True)
    assert [audio["hit_ms"], audio["miss_ms"], audio["mean_ms"]] == waits
    assert audio["break_even_hit_rate"] == (0.1 if lookup == 20 else None)
    assert verdict in cli("whatif", *options).words


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--cut", "lmm=5", "did you mean llm?"),
        ("--cut", "tool=5", "no work of the kind 'tool'"),
        ("--cut", "llm", "as in --cut llm=200"),
        ("--cut", "llm=nan", "not a possible change"),
        ("--scale", "tts=-1", "not a possible change"),
        ("--cache", "text=80,20", "from 0 to 1"),
        ("--cache", "video=1,1", "not a cache"),
    ],
)
def test_a_wrong_change(app, clock, tmp_path, cli, option, value, message):
    plain_turn(clock)
    assert message in cli.error("whatif", app.save(tmp_path / "spans"), option, value)
