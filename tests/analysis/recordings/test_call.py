"""Recordings whose every sound was placed at a known position, and real ones."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from otelvoice.analysis._recordings.exchanges import follow
from otelvoice.audio._segments import Segment

from support.app import plain_turn
from support.calls import ANSWERS, LONG_ANSWER, QUESTIONS, RATE, Call, cough, hum, speech
from support.programs import shared

pytestmark = pytest.mark.models

PHONE = {"rate": 8_000, "subtype": "ULAW", "noise": -40}


def errors(found, call):
    waits = [turn["heard_ms"] for turn in found["turns"]]
    return np.abs([ms - 1000 * (b - a) for ms, (a, b) in zip(waits, call.waits, strict=True)])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("call.wav", {}),
        ("call.flac", {"rate": 48_000}),
        ("call.ogg", {"rate": 22_050}),
        ("call.mp3", {"rate": 44_100}),
        ("a-law.wav", {"rate": 8_000, "subtype": "ALAW"}),
        ("echo.wav", {"echo": (0.25, -15)}),
    ],
)
def test_clean_waits_are_right_in_every_format(cli, tmp_path, name, options):
    call = Call().talk(5, seed=1)
    found = cli.json("audio", call.save(tmp_path / name, **options))
    assert np.median(errors(found, call)) <= 10
    assert errors(found, call).max() <= 30
    assert (found["barge_ins"], found["brief_sounds"]) == ([], [])
    assert found["echo_delay_ms"] == (pytest.approx(250, abs=8) if "echo" in options else None)


def test_on_a_noisy_line_a_large_error_is_named_an_estimate(cli, tmp_path):
    call = Call().talk(8, seed=2)
    call.user, call.agent = call.agent, call.user
    found = cli.json("audio", call.talk(8, seed=3).save(tmp_path / "call.wav", **PHONE))
    assert np.median(errors(found, call)) <= 30
    for turn, error in zip(found["turns"], errors(found, call), strict=True):
        assert error <= 30 or "heard_ms" in turn["inferred"]


def eventful_call():
    call = Call()
    greeted = call.place(1, ANSWERS[3], 0.4)
    paused = call.place(0, "I would like to book a table", greeted + 0.8)
    end = call.place(0, "for Saturday evening.", paused + 0.9)
    call.place(0, cough(), end + 0.5)
    call.place(1, LONG_ANSWER, end + 1.4)
    call.waits.append((end, end + 1.4))
    call.place(0, hum(), end + 2.2)
    call.place(0, "Okay.", end + 3.6)
    end = call.place(0, QUESTIONS[0], call.now + 1)
    reply = speech(LONG_ANSWER, call.agent)[: round(1.85 * RATE)]
    stop = call.place(1, reply, end + 0.7)
    call.waits.append((end, end + 0.7))
    end = call.place(0, QUESTIONS[2], stop - 0.35)
    call.place(1, ANSWERS[2], end + 1.1)
    call.waits.append((end, end + 1.1))
    call.place(0, cough(1), call.now + 1)
    unanswered = call.place(0, QUESTIONS[0], call.now + 2.5)
    call.now += 2
    call.exchange("Yes.", 0.8, ANSWERS[4], after=1.0)
    return call, stop - 0.35, unanswered


@pytest.mark.parametrize(
    ("options", "within_ms"),
    [({}, 30), ({**PHONE, "echo": (0.12, -15)}, 120)],
    ids=["clean", "phone"],
)
def test_pauses_coughs_backchannels_barge_ins_and_silence(cli, tmp_path, options, within_ms):
    call, barge_in, unanswered = eventful_call()
    found = cli.json("audio", call.save(tmp_path / "call.wav", **options))
    lost = found["turns"].pop(3)
    assert errors(found, call).max() <= within_ms
    assert (lost["status"], lost["heard_ms"], lost["reply_start_s"]) == ("no_reply", None, None)
    assert lost["speech_end_s"] == pytest.approx(unanswered, abs=within_ms / 1000)
    assert lost["waited_ms"] == pytest.approx(3000, abs=within_ms)
    (stopped,) = found["barge_ins"]
    assert stopped["start_s"] == pytest.approx(barge_in, abs=within_ms / 1000)
    assert stopped["barge_in_ms"] == pytest.approx(350, abs=within_ms)
    records = cli.records(tmp_path / "call.wav")
    statuses = ["unprompted", *["answered"] * 3, "no_reply", "answered"]
    assert [record["status"] for record in records] == statuses
    assert records[2]["barge_in_ms"] == stopped["barge_in_ms"]
    assert {record["e2e_ms"] for record in records} == {None}


def test_an_agent_that_talks_on_has_not_stopped(cli, tmp_path):
    call = Call()
    end = call.exchange(QUESTIONS[0], 1, LONG_ANSWER)
    call.place(0, "Sorry, wait a moment.", end + 1.4)
    found = cli.json("audio", call.save(tmp_path / "call.wav"))
    assert (len(found["turns"]), found["barge_ins"][0]["barge_in_ms"]) == (1, None)
    assert "talked on" in cli("report", tmp_path / "call.wav").out


@pytest.fixture(scope="module")
def stereo():
    return Call().talk(3, seed=4).samples()


def test_sides_swapped_or_in_two_files_give_the_same(cli, tmp_path, stereo):
    soundfile.write(tmp_path / "call.wav", stereo, RATE)
    soundfile.write(tmp_path / "swapped.wav", stereo[:, ::-1], RATE)
    (tmp_path / "sides").mkdir()
    user, agent = tmp_path / "sides/x-user.wav", tmp_path / "sides/x-agent.flac"
    soundfile.write(user, stereo[:-8000, 0], RATE)
    soundfile.write(agent, soxr.resample(stereo[:, 1], RATE, 24_000), 24_000)
    waits = [turn["heard_ms"] for turn in cli.json("audio", tmp_path / "call.wav")["turns"]]
    for turns in (
        cli.json("audio", tmp_path / "swapped.wav", "--user-channel", 1)["turns"],
        cli.json("audio", user, agent)["turns"],
        cli.records(tmp_path / "sides"),
    ):
        assert [turn["heard_ms"] for turn in turns] == pytest.approx(waits, abs=5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda a: a.sum(axis=1), "is mono"),
        (lambda a: a * [1, 0], "agent's side, channel 1"),
        (lambda a: a * [0, 1], "is silent"),
        (lambda a: a.sum(axis=1)[:, None] * [1, 0.5], "the same signal"),
        (lambda a: np.c_[np.roll(a[:, 1], 2000) * 0.2, a[:, 1]], "only an echo"),
        (lambda a: np.c_[a[:, 0], np.random.default_rng(0).normal(0, 0.01, len(a))], "no speech"),
        (lambda a: np.c_[a, a], "4 channels"),
        (lambda a: a[:0], "no audio"),
        (lambda a: a[20_000:20_010], "side"),
    ],
)
def test_an_unusable_recording_names_the_cause(cli, tmp_path, stereo, spoil, cause):
    soundfile.write(tmp_path / "call.wav", spoil(stereo), RATE)
    for command in ("audio", "report"):
        assert cause in cli.error(command, tmp_path / "call.wav")


def test_a_folder_of_recordings_is_traces(cli, tmp_path, stereo, app, clock):
    folder = tmp_path / "calls"
    folder.mkdir()
    soundfile.write(folder / "a.wav", stereo, RATE)
    shutil.copy(folder / "a.wav", folder / "copy of a.wav")
    soundfile.write(folder / "mono.wav", stereo[:, 0], RATE)
    counts = cli.report(folder)["turns"]
    assert (counts["answered"], counts["incomplete"]) == (3, 1)
    (folder / "mono.wav").rename(mono := tmp_path / "mono.wav")
    assert cli("check", folder, "--budget", "sub-second").code == 1
    assert cli.json("compare", folder, folder / "a.wav")["verdict"] == "unclear"
    (tmp_path / "turns.jsonl").write_text(cli("records", folder).out)
    assert cli.report(tmp_path / "turns.jsonl") == cli.report(folder)
    soundfile.write(folder / "agent down.wav", stereo * [1, 0], RATE)
    assert cli.report(folder)["turns"]["incomplete"] == 1
    plain_turn(clock)
    app.save(folder / "spans.jsonl")
    assert [record["id"] for record in cli.records(folder)] == ["q"]
    assert "name another file" in cli.error("audio", folder / "a.wav", "--html", mono)


# Read off plots of the signal: waits, and then each barge-in's start and the agent's stop.
@pytest.mark.parametrize(
    ("name", "waits", "barge_ins"),
    [
        ("vapi-default-01-hard-interruption", [(3.92, 5.56)], [(2.0, 2.2)]),
        ("vapi-default-04-backchannel-halt", [], [(2.0, 2.2)]),
        ("vapi-default-09-pause-jump-in", [(3.21, 6.82)], []),
        ("vapi-default-10-quiet-interrupt", [], []),
        ("ami-en2002b-take-0149", [], [(3.0, 4.1)]),
    ],
)
def test_real_calls(cli, name, waits, barge_ins):
    found = cli.json("audio", shared(f"outside/calls/{name}.flac"))
    turns = [(turn["speech_end_s"], turn["reply_start_s"]) for turn in found["turns"]]
    stops = [(b["start_s"], b["start_s"] + b["barge_in_ms"] / 1000) for b in found["barge_ins"]]
    assert np.ravel(turns + stops) == pytest.approx(np.ravel(waits + barge_ins), abs=0.04)


@st.composite
def sides(draw):
    times = np.cumsum(draw(st.lists(st.floats(0.21, 4), max_size=16))).tolist()
    flags = st.tuples(*[st.booleans()] * 4)
    return [Segment(a, b, *draw(flags)) for a, b in zip(times[::2], times[1::2], strict=False)]


@given(sides(), sides())
def test_waits_and_barge_ins_run_forwards_from_where_speech_ended(user, agent):
    conversation = follow(user, agent, 70)
    for exchange, said in conversation.turns():
        until = exchange.reply.start if exchange.reply else exchange.gave_up_s
        assert said.end < until
        assert said.end in [segment.end for segment in user]
    for barge_in in conversation.barge_ins():
        assert barge_in.agent is None or barge_in.user.start < barge_in.agent.end
