"""A recording beside its spans: situation 14, an offset, a drift, or silences cut out."""

import json

import numpy as np
import pytest
import soundfile

import otelvoice
from otelvoice._model.record import Record
from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings.alignment import align
from otelvoice.analysis._recordings.call import Call as HeardCall
from otelvoice.analysis._recordings.exchanges import Conversation, Exchange
from otelvoice.analysis._recordings.recording import Recording
from otelvoice.audio._segments import Segment

from support.app import EPOCH_MS, work
from support.calls import RATE, Call
from support.programs import query_perfetto
from support.sounds import livekit, with_thinking

pytestmark = pytest.mark.models


def trace(call, clock, conversation="call"):
    """The server hears the caller 100 ms late, and the caller hears the server 150 ms late."""
    start = clock.wall
    for number, (end, reply) in enumerate(call.waits):
        clock.sleep((start - clock.wall) / 1e6 + 1000 * end + 100 + 200)
        with otelvoice.turn(f"{conversation}-{number}", conversation=conversation) as turn:
            turn.endpoint(silence_ms=200)
            work(turn, clock, "llm", 1000 * (reply - end) - 250 - 200 - 40, first=30)
            work(turn, clock, "tts", 40, first=30)
            turn.mark("playback_start")


@pytest.fixture
def call(app, clock, tmp_path):
    call = Call().talk(7, seed=5)
    trace(call, clock)
    trace(Call().talk(7, seed=6), clock, "another")
    app.save(tmp_path / "spans.jsonl")
    return call


@pytest.mark.parametrize("pace", [1, 1.001, 1.1, 0.9])
def test_the_delay_added_is_recovered(cli, call, tmp_path, pace):
    wav = call.save(tmp_path / "call.wav", pace=pace)
    found = cli.json("audio", wav, "--trace", tmp_path / "spans.jsonl")
    assert [turn["unseen_ms"] for turn in found["turns"]] == pytest.approx([250] * 7, abs=20)
    assert [turn["traced_id"] for turn in found["turns"]] == [f"call-{n}" for n in range(7)]
    assert found["trace"]["drift"] == pytest.approx(pace - 1, abs=0.0005)
    assert found["trace"]["recording_start_unix_ms"] == pytest.approx(EPOCH_MS + 100, abs=20)
    assert "cannot be told apart" in cli("audio", wav, "--trace", tmp_path).words


def test_another_call_or_cut_silences_give_no_number(cli, call, tmp_path):
    audio = call.samples()
    loud = np.convolve(np.abs(audio).sum(axis=1) > 0, np.ones(RATE // 3), "same") > 0
    soundfile.write(tmp_path / "cut.wav", audio[loud], RATE)
    for wav in (tmp_path / "cut.wav", Call().talk(7, seed=7).save(tmp_path / "other.wav")):
        assert "does not match" in cli.error("audio", wav, "--trace", tmp_path / "spans.jsonl")


def test_the_trace_has_speech_tracks_and_the_page_plays(cli, call, tmp_path, visit):
    html, perfetto = tmp_path / "call.html", tmp_path / "call.json"
    wav = call.save(tmp_path / "<b>call&.wav")
    options = ("--html", html, "--perfetto", perfetto)
    assert cli("audio", wav, "--trace", tmp_path / "spans.jsonl", *options).code == 0
    page = visit(html)
    page.locator("#turns td button").first.click()
    assert page.locator("td.detail .wave").count() == 2
    assert "llm" in page.locator("td.detail").inner_text()
    played = "async a => { await a.play(); return a.duration }"
    longest = max(reply - end for end, reply in call.waits)
    assert page.locator("audio").evaluate(played) == pytest.approx(4 + longest, abs=0.15)
    rows = query_perfetto(perfetto, "select name, ts / 1e6 as ms from slice order by ts")
    starts = {
        name: np.array([float(row["ms"]) for row in rows if row["name"] == name])
        for name in ("agent speaks", "playback_start")
    }
    lateness = starts["agent speaks"][None, :] - starts["playback_start"][:, None]
    assert np.abs(lateness - 250).min(axis=1) == pytest.approx([0] * 7, abs=20)


def times(seed, count):
    rng = np.random.default_rng(seed)
    return np.cumsum(rng.uniform(5, 9, count)), rng.uniform(0.7, 1.6, count)


def lined_up(heard, traced, jitter=0.0):
    exchanges = [Exchange("answered", Segment(end - 1, end)) for end in heard[0]]
    records = [Record(position=n, heard_ms=1000 * s + 250) for n, s in enumerate(heard[1])]
    recording = Recording("call", heard[0][-1] + 3, None, None)
    ends = traced[0] + np.random.default_rng(0).normal(0, jitter, len(traced[0]))
    turns = [
        (Record(speech_end_unix_ms=EPOCH_MS + 1000 * end, heard_ms=1000 * wait), None)
        for end, wait in zip(ends, traced[1], strict=True)
    ]
    try:
        return align(HeardCall(recording, Conversation(exchanges), records), turns)
    except UserError:
        return None


@pytest.mark.parametrize("count", [3, 4, 8])
def test_strangers_seldom_match_and_the_same_call_does(count):
    strangers = [lined_up(times(seed, count), times(seed + 500, count)) for seed in range(100)]
    assert sum(map(bool, strangers)) <= 1
    own = [lined_up(times(seed, count), times(seed, count), jitter=0.015) for seed in range(30)]
    assert all(own)


def test_a_long_call_that_is_sampled_or_recorded_in_part():
    ends, waits = times(0, 500)
    assert len(lined_up((ends * 1.02, waits), (ends, waits), jitter=0.04).matches) == 500
    part = (ends[200:240] - ends[199], waits[200:240])
    assert len(lined_up(part, (ends, waits), jitter=0.02).matches) == 40
    kept = np.random.default_rng(1).random(500) < 0.7
    assert len(lined_up((ends, waits), (ends[kept], waits[kept])).matches) == kept.sum()
    assert not lined_up((ends - 2 * (ends > ends[480]), waits), (ends, waits))


def test_turns_at_a_steady_beat_are_placed_by_their_waits():
    ends, waits = np.arange(1, 13) * 6.0, times(0, 12)[1]
    found = lined_up((ends[:6], waits[3:9]), (ends, waits))
    assert [match.unseen_ms for match in found.matches.values()] == [250] * 6
    assert not lined_up((ends[:6], np.ones(6)), (ends, np.ones(12)))


def test_typing_that_the_spans_do_not_know_of(cli, call, tmp_path):
    wav = with_thinking(call, livekit("keyboard-typing")).save(tmp_path / "call.wav")
    found = cli.json("audio", wav, "--trace", tmp_path / "spans.jsonl")
    assert [turn["unseen_ms"] for turn in found["turns"]] == pytest.approx([250] * 7, abs=60)


def test_a_folder_of_calls_is_joined_to_their_spans(app, clock, cli, tmp_path):
    (folder := tmp_path / "run/recordings").mkdir(parents=True)
    for name, turns, seed in (("by times", 4, 1), ("by its json", 1, 2), ("stranger", 4, 3)):
        call, start_unix_ms = Call().talk(turns, seed), clock.wall / 1e6 + 100
        call.save(folder / f"{name}.wav")
        if name != "stranger":
            trace(call, clock, f"call {seed}")
        if name == "by its json":
            about = {"conversation_id": "call 2", "start_unix_ms": start_unix_ms}
            (folder / f"{name}.json").write_text(json.dumps(about))
    soundfile.write(folder / "mono.wav", call.samples().sum(axis=1), RATE)
    app.save(tmp_path / "run/spans.jsonl")
    found = cli.json("audio", tmp_path / "run", "--trace", tmp_path / "run")
    ids = [[turn["traced_id"] for turn in each["turns"]] for each in found["calls"]]
    assert ids == [["call 2-0"], [f"call 1-{n}" for n in range(4)], [None] * 4]
    assert found["unseen_p50_ms"] == pytest.approx(250, abs=20)
    faults = [fault["recording"] for fault in found["unusable"] + found["unmatched"]]
    assert faults == ["recordings/mono", "recordings/stranger"]
    assert "The spans miss 2" in cli("audio", folder, "--trace", tmp_path / "run").words
    (record,) = cli.records(folder / "by its json.wav")
    assert record["conversation_id"] == "call 2"
    (traced,) = cli.records(tmp_path / "run", "--where", "conversation=call 2")
    assert record["speech_end_unix_ms"] == pytest.approx(traced["speech_end_unix_ms"], abs=20)
