"""The rules that every framework shares, on calls written out by hand. Times are in ms."""

import pytest

from otelvoice._assembly.conversation import find_turns
from otelvoice._assembly.conversation.events import (
    Conversation,
    Sound,
    Speech,
    Stretch,
    Utterance,
    Voice,
)
from otelvoice._model.build import build_record
from otelvoice._model.turn import Instant, TurnFacts, Work
from otelvoice.analysis._results.replay import Changes, predict


def ns(ms):
    return (10**12 + ms) * 10**6


class Call:
    def __init__(self):
        self.events = Conversation("trace", ns(60_000), 200 * 10**6, is_live=True)

    def voice(self, start, end, stop_secs=200):
        self.events.voices.append(
            Voice(ns(start), ns(end), f"v{start}", noticed=ns(end + stop_secs))
        )

    def sound(self, start, end, *, voiced=True, clear=True, level_db=-15):
        self.events.sounds.append(
            Sound(ns(start), ns(end), f"s{start}", level_db, voiced, clear, clear)
        )

    def decide(self, endpoint, transcript, **more):
        turn = TurnFacts("trace", f"u{endpoint}", ns(transcript))
        words = {"transcript": Instant(ns(transcript)), "has_words": True, "needs_transcript": True}
        self.events.utterances.append(Utterance(turn, Instant(ns(endpoint)), **words, **more))

    def ask(self, start, end):
        self.voice(start, end)
        self.decide(end + 500, end + 300)

    def speak(self, begun, heard, stop, source="llm", **more):
        speech = Speech(f"a{begun}", ns(begun), source, **more)
        if source == "llm":
            speech.work.append(
                Work(
                    0,
                    "llm",
                    ns(begun),
                    ns(begun + 150),
                    first_output=ns(begun + 100),
                    streamed=True,
                )
            )
        if heard:
            speech.work.append(
                Work(
                    0, "tts", ns(heard - 100), ns(heard + 50), first_output=ns(heard), streamed=True
                )
            )
            speech.heard_at, speech.playback_start = ns(heard), Instant(ns(heard))
            speech.playback_stop = Instant(ns(stop))
        self.events.speeches.append(speech)
        return speech

    def tool(self, start, end, outcome="ok"):
        self.events.work.append(Work(0, "tool", ns(start), ns(end), outcome))

    def records(self):
        self.turns = find_turns(self.events)
        return [build_record(turn) for turn in self.turns]

    def waits(self):
        return [(record.status, record.heard_ms) for record in self.records()]


@pytest.fixture
def call():
    return Call()


def test_a_phrase_before_a_tools_result_is_a_filler(call):
    call.ask(0, 1000)
    call.tool(1500, 3000)
    call.speak(1500, 1600, 2000, "script")
    call.speak(3000, 3400, 4000)
    (record,) = call.records()
    assert (record.perceived_ms, record.heard_ms, record.tool_ms) == (600, 2400, 1500)


@pytest.mark.parametrize(("second_begins", "wait"), [(1510, 600), (2000, 600), (2900, 2100)])
def test_of_two_phrases_the_first_is_the_answer_unless_work_comes_between(
    call, second_begins, wait
):
    call.ask(0, 1000)
    call.tool(1500, second_begins)
    call.speak(1500, 1600, 2000, "script")
    call.speak(second_begins, max(second_begins + 200, 2000), 4000, "script")
    assert call.waits() == [("answered", wait)]


def test_a_filler_alone_is_no_answer_when_the_caller_cuts_the_tool_short(call):
    call.ask(0, 1000)
    call.tool(1500, 4200, "cancelled")
    call.speak(1500, 1600, 2000, "script")
    call.ask(4000, 5000)
    first = call.records()[0]
    assert (first.status, first.perceived_ms, first.waited_ms) == ("no_reply", 600, 3000)


def test_a_reply_that_played_is_an_answer_though_the_caller_had_just_resumed(call):
    call.ask(0, 1000)
    call.speak(1500, 3200, 3350, interrupted=True)
    call.ask(3150, 4000)
    call.speak(4500, 4900, 6000)
    first, second = call.records()
    assert (first.heard_ms, first.at["caller_resumed"], second.heard_ms) == (2200, 2150, 900)
    assert first.barge_in_ms is None


def test_an_idle_prompt_is_no_answer_to_a_turn_that_failed(call):
    call.ask(0, 1000)
    call.speak(1500, None, None).work[0].outcome = "error"
    call.speak(5000, 5200, 6000, "script")
    assert call.waits() == [("no_reply", None), ("unprompted", None)]


def test_a_missed_vad_event_reuses_no_earlier_speech_end(call):
    call.ask(0, 1000)
    call.speak(1500, 1900, 6000)
    call.voice(3000, 3300)  # a cough over the reply
    call.decide(20_500, 20_000)
    call.speak(20_500, 20_900, 22_000)
    assert call.waits() == [("answered", 900), ("incomplete", None)]


@pytest.mark.parametrize("listened", [True, False])
def test_a_cough_before_a_slow_transcript_is_heard_or_else_doubted(call, listened):
    call.voice(0, 1000)
    call.voice(1400, 1600)
    if listened:
        call.sound(0, 1000)
        call.sound(1400, 1600, voiced=False)
    call.decide(2500, 2500)
    call.speak(2500, 2900, 4000)
    (record,) = call.records()
    assert (record.heard_ms, "heard_ms" in record.inferred) == (
        (1900, False) if listened else (1300, True)
    )


@pytest.mark.parametrize(
    ("clear", "stalled", "wait", "estimated"),
    [(True, False, 1100, False), (False, False, 900, False), (False, True, 1100, True)],
)
def test_the_audio_corrects_a_late_vad_unless_noise_hides_the_edge(
    call, clear, stalled, wait, estimated
):
    call.ask(0, 1000)
    call.sound(0, 800, clear=clear)
    call.events.stalls += [Stretch(ns(900), ns(1200))] * stalled
    call.speak(1500, 1900, 3000)
    (record,) = call.records()
    assert (record.heard_ms, "speech_end" in record.inferred) == (wait, estimated)
    assert record.loop_lag_ms == 300 * stalled


def test_the_agents_echo_is_not_the_caller(call):
    call.sound(0, 1000)
    call.decide(2500, 2500)
    call.speak(1100, 1200, 1900, "script")
    call.sound(1300, 2000, level_db=-30)
    call.speak(2500, 2900, 4000)
    assert call.waits() == [("answered", 1900)]


def test_speech_that_the_stt_dropped_is_unanswered_and_a_cough_is_nothing(call):
    for start, end, voiced in ((0, 1500, True), (8000, 8600, False)):
        call.voice(start, end)
        call.sound(start, end, voiced=voiced)
    (record,) = call.records()
    assert record.status == "no_reply"
    assert "no transcript" in record.notes[0]


@pytest.mark.parametrize(
    ("cut", "change"),
    [({"endpoint": 600}, -600), ({"asr_final": 250}, -250), ({"asr_final": 900}, -500)],
)
def test_a_segmented_stt_is_in_series_with_the_vad(call, cut, change):
    call.voice(0, 1000, stop_secs=800)
    call.decide(2500, 2500, timers_end=ns(2000), stt_follows_vad=True)
    call.speak(2500, 2900, 4000)
    (record,) = call.records()
    assert (record.stages["endpoint"], record.stages["asr_final"], record.transcript_ms) == (
        1000,
        500,
        1500,
    )
    predicted = predict(record, call.turns[0], Changes(cut_ms=cut))
    assert predicted.heard_ms - record.heard_ms == change


def test_a_shorter_silence_buys_nothing_past_a_streaming_stts_transcript(call):
    call.ask(0, 1000)
    call.speak(1500, 1900, 3000)
    (record,) = call.records()
    assert predict(record, call.turns[0], Changes(cut_ms={"endpoint": 450})).heard_ms == 700


def test_leading_silence_has_its_own_place_on_the_path(call):
    call.ask(0, 1000)
    speech = call.speak(1500, 1900, 3000, silence_start=ns(1910))
    speech.playback_start = Instant(ns(2200))
    (record,) = call.records()
    assert (record.heard_ms, record.path["leading_silence"], record.path["playback"]) == (
        1200,
        290,
        10,
    )
    assert predict(record, call.turns[0], Changes(scale={"leading_silence": 0})).heard_ms == 910
