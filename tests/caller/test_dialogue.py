"""Whole calls on a simulated clock, from the script to the records."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelvoice._caller import notes
from otelvoice._caller.clips import cough, load_clip
from otelvoice._caller.dialogue import Dialogue, Patience
from otelvoice._caller.earpiece import Earpiece
from otelvoice._caller.script import Script, Step
from otelvoice._caller.sounds import Sound
from otelvoice._caller.turns import Heard, records_of

from support.phone_line import RATE, START, Agent, call, clip, ns, quiet, say, tone

SHORT, LONG = tone(800), tone(6_000)


def waits(records):
    return [record.heard_ms for record in records if record.status == "answered"]


def statuses(records):
    return [record.status for record in records]


def near(value, ms=1):
    return pytest.approx(value, abs=ms)


@settings(max_examples=40)
@given(
    delays=st.lists(st.integers(320, 6_000), min_size=1, max_size=3),
    lead=st.integers(0, 500),
    chunk=st.integers(7, 9_000),
    peak=st.integers(500, 30_000),
    greets=st.booleans(),
)
def test_the_wait_is_to_the_first_sound_however_it_is_sent(delays, lead, chunk, peak, greets):
    audio = np.concatenate([quiet(lead, 20), tone(900, peak)])
    replies = [
        [(delay, audio[start : start + chunk]) for start in range(0, len(audio), chunk)]
        for delay in delays
    ]
    agent = Agent(*replies, greeting=(700, audio) if greets else None)
    records = call(agent, *(say(f"q{n}") for n in range(len(delays))))
    assert waits(records) == near([delay + lead for delay in delays], 2)
    assert [record.id for record in records[greets:]] == [f"q{n}" for n in range(len(delays))]
    assert records[0].greeting_ms == (near(700 + lead, 2) if greets else None)
    assert not any(record.notes or record.inferred for record in records)


@pytest.mark.parametrize("noise", [0, 30, 150, 330, 600])
@pytest.mark.parametrize("greeting", [None, (20, tone(2_000)), (2_000, tone(2_000))])
def test_a_stream_of_silence_or_comfort_noise_is_no_answer(noise, greeting):
    agent = Agent((600, SHORT), None, (1_000, SHORT), noise=noise, greeting=greeting)
    records = call(agent, say(), say(), say())[bool(greeting) :]
    assert statuses(records) == ["answered", "no_reply", "answered"]
    assert waits(records) == near([600, 1_000], 3)


def test_noise_that_comes_only_with_the_reply_is_leading_silence():
    (record,) = call(Agent((500, np.concatenate([quiet(400, 200), SHORT, quiet(900, 200)]))), say())
    assert (record.heard_ms, record.at["playback_stop"]) == near((900, 1_700), 2)
    assert record.path == near({"untraced": 500, "leading_silence": 400}, 2)


def test_a_click_before_the_reply_is_not_its_start():
    assert waits(call(Agent([(400, tone(15)), (900, SHORT)]), say())) == near([900])


def test_a_constant_level_counts_as_sound():
    assert waits(call(Agent((500, np.full(4_000, 4_096))), say())) == near([500])


@pytest.mark.parametrize("name", ["hours", "delivery", "rent", "more", "tomorrow"])
def test_real_speech_on_both_sides(name):
    speech = Step("say", name, [load_clip(name)])
    answer = np.frombuffer(speech.at_rate(RATE).pcm, "<i2")[speech.at_rate(RATE).speech[0].start :]
    (record,) = call(Agent((700, answer), gap=200), speech)
    assert (record.heard_ms, record.gap_ms) == near((700, 0), 3)


@pytest.mark.parametrize(("first", "pause"), [(3_000, 1_800), (700, 2_800)])
def test_it_waits_out_a_pause_between_sentences_and_a_longer_one_after_a_filler(first, pause):
    reply = [(500, tone(first)), (500 + first + pause, SHORT)]
    records = call(Agent(reply, (800, SHORT)), say(), say())
    assert waits(records) == near([500, 800])
    assert [record.gap_ms for record in records] == near([pause, 0])


def test_a_pause_that_was_sent_ahead_is_waited_out_however_long():
    reply = np.concatenate([SHORT, quiet(7_000), SHORT])
    first, second = call(Agent((500, reply), (800, SHORT)), say(), say())
    assert (first.gap_ms, second.heard_ms, first.notes) == (near(7_000), near(800), [])


def test_the_rest_of_a_reply_that_comes_while_the_caller_talks_is_not_the_next_answer():
    reply = [(500, tone(2_000)), (5_200, tone(400))]
    first, second = call(Agent(reply, (1_200, SHORT)), say(), say(ms=2_000))
    assert (first.notes, second.heard_ms) == ([notes.SPOKE_LATE], near(1_200))
    assert first.at["caller_resumed"] < first.at["playback_stop"]


def test_a_greeting_that_comes_after_the_caller_has_begun_is_still_a_greeting():
    greeting, turn = call(Agent((900, SHORT), greeting=(5_200, tone(500))), say())
    assert (greeting.greeting_ms, turn.heard_ms) == near((5_200, 900))


def test_an_answer_after_an_unanswered_turn_is_marked_as_doubtful():
    lost, late = call(Agent((11_600, SHORT)), say(), say())
    assert (lost.status, lost.waited_ms) == ("no_reply", near(10_000, 100))
    assert (late.notes, late.is_estimate("wait_ms")) == ([notes.MAY_BE_LATE_ANSWER], True)


def test_no_answer_is_no_reply_even_with_a_short_timeout():
    assert statuses(call(Agent(), say(), patience=Patience(0, 1))) == ["no_reply"]


@pytest.mark.parametrize("streams", [False, True])
def test_barge_in_to_silence(streams):
    agent = Agent(
        (500, LONG), (900, SHORT), stops_after=240, noise=0 if streams else None, clears=not streams
    )
    first, second = call(agent, say(), say(into_reply_ms=1_000))
    assert (first.barge_in_ms, second.heard_ms) == near((240, 900), 2)
    assert first.at["barge_in"] == first.at["caller_resumed"] == near(1_500, 21)
    assert (first.attributes["talked_on"], first.gap_ms) == (False, 0)


def test_an_early_barge_in_is_not_a_cut_off():
    first, _ = call(
        Agent((500, LONG), (900, SHORT), stops_after=240), say(), say(into_reply_ms=200)
    )
    assert (first.barge_in_ms, first.cut_off) == (near(240), False)


def test_the_next_sentence_of_an_agent_that_talks_on_is_not_an_answer():
    sentences = np.concatenate([tone(2_200), quiet(900), tone(1_000)])
    agent = Agent((500, sentences), (3_000, SHORT))
    first, second = call(agent, say(), say(into_reply_ms=1_000))
    assert (first.notes, second.heard_ms) == ([notes.TALKED_ON], near(3_000))


def test_an_answer_soon_after_a_reply_that_played_to_its_end():
    first, second = call(Agent((500, tone(2_400)), (700, SHORT)), say(), say(into_reply_ms=1_000))
    assert (first.barge_in_ms, second.heard_ms) == (near(1_400, 21), near(700))


def test_an_answer_that_cannot_be_told_from_the_last_has_no_wait():
    records = call(Agent((500, LONG), (700, SHORT)), say(), say(into_reply_ms=1_000))
    assert statuses(records) == ["answered", "incomplete"]


def test_a_reply_too_short_to_interrupt():
    first, second = call(Agent((500, SHORT), (700, SHORT)), say(), say(into_reply_ms=1_500))
    assert (first.barge_in_ms, first.notes) == (None, [notes.NOTHING_TO_INTERRUPT])
    assert second.heard_ms == near(700)


def paused(ms):
    return Step("say", "q", [clip(), clip()], ms)


def test_a_patient_agent_makes_one_turn_of_an_utterance_with_a_pause():
    (record,) = call(Agent((900, SHORT), gap=800), paused(600))
    assert (record.heard_ms, record.attributes["cut_off_in_pause"]) == (near(900), False)


def test_an_agent_that_answers_in_the_pause_cuts_the_caller_off():
    cut, rest = call(Agent((400, LONG), (450, SHORT), stops_after=200), paused(800))
    assert (cut.heard_ms, cut.at["caller_resumed"], cut.barge_in_ms) == near((400, 800, 200), 2)
    assert (cut.notes, rest.attributes["cut_off_in_pause"]) == ([notes.CUT_OFF], True)
    assert (cut.cut_off, rest.cut_off) == (True, False)
    assert (rest.id, rest.heard_ms) == ("q", near(450))


def test_an_answer_to_the_first_part_that_comes_over_the_second():
    cut, rest = call(Agent((700, tone(300)), (800, SHORT)), paused(500))
    assert (cut.status, cut.notes, rest.heard_ms) == ("superseded", [notes.CUT_OFF], near(800))
    assert cut.at["caller_resumed"] == near(500)


@pytest.mark.parametrize(
    ("manner", "reply", "stopped"),
    [
        ({"stops_after": 150}, LONG, True),
        ({"stops_after": 150, "noise": 0, "clears": False}, LONG, True),
        ({}, LONG, False),
        ({}, tone(1_500), False),  # it ends by itself, just after the cough
    ],
)
def test_stopping_for_a_cough(manner, reply, stopped):
    coughs = Step("cough", "cough", [cough()], into_reply_ms=1_000)
    first, second = call(Agent((500, reply), (600, SHORT), **manner), say(), coughs, say())
    assert (first.attributes["stopped_for_cough"], first.barge_in_ms) == (stopped, None)
    assert second.heard_ms == near(600, 2)


def test_a_prompt_while_the_caller_stays_silent_is_unprompted():
    agent = Agent([(500, SHORT), (7_300, SHORT)], (600, SHORT))
    records = call(agent, say(), Step("silence", "idle", pause_ms=8_000), say())
    assert statuses(records) == ["answered", "unprompted", "answered"]
    assert (records[1].greeting_ms, records[0].gap_ms) == (None, 0)
    assert records[1].attributes["after_silence_ms"] == near(6_000, 11)


def test_noise_is_added_at_the_level_asked_for():
    script = Script([say()], noise_db=-40)
    frame = next(Dialogue(script, Patience(), Earpiece(), RATE, START).frames())
    assert np.frombuffer(frame, "<i2").std() == pytest.approx(328, rel=0.2)


def test_it_hangs_up_on_an_agent_that_never_falls_silent():
    agent = Agent(greeting=(0, tone(200_000)))
    assert statuses(call(agent, say())) == ["unprompted"]


def test_only_a_slip_during_the_wait_marks_the_turn():
    agent = Agent((500, SHORT))
    dialogue = Dialogue(Script([say()]), Patience(greeting_s=0), agent.earpiece, RATE, START)
    for frame in dialogue.frames():
        agent.hear(frame, (dialogue.time - START) // 10**6)

    def with_slip(start, end):
        sounds, slips = agent.earpiece.sounds(), [Sound(ns(start), ns(end))]
        (record,) = records_of(Heard("c", START, ns(9_000), dialogue.acts, sounds, slips=slips), {})
        return record.notes, record.is_estimate("wait_ms")

    assert with_slip(1_200, 1_260) == with_slip(960, 1_040) == ([notes.SLIPPED], True)
    assert with_slip(300, 400) == with_slip(1_600, 1_700) == ([], False)
