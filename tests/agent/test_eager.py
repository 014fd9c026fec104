"""The eager agent's parts, with scripted models."""

import threading
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

import otelvoice
from otelvoice._agent import eager, turn_taking
from otelvoice._agent.caches import Cache
from otelvoice._agent.canned_replies import canned_reply
from otelvoice._agent.fallback import FallbackVoices
from otelvoice._agent.filler import Filler
from otelvoice._agent.levers import AgentResources, Levers
from otelvoice._agent.normalise import Normaliser
from otelvoice._agent.playback import PlaybackBuffer, Utterance
from otelvoice._agent.retrieval import Passage

from support.programs import wait_until

RATE = 1_000


def test_a_canned_reply_answers_only_a_whole_utterance():
    assert canned_reply("Thank you very much.") == "You're welcome."
    assert canned_reply("thanks and when do you open") is None


def test_a_cache_is_bounded_and_forgets_the_least_used():
    cache = Cache(6)
    for key in "abc":
        cache.put(key, key * 2, is_personal=False)
    cache.get("a")
    cache.put("d", "ddd", is_personal=False)
    cache.put("e", "e" * 7, is_personal=False)
    assert [key for key in "abcde" if cache.get(key)] == ["a", "d"]


def test_the_buffer_notes_gaps_and_drops_what_comes_after_a_barge_in():
    now, played = [0.0], []
    buffer = PlaybackBuffer(
        lambda audio, at: played.append((audio[0], at)), RATE, 60, lambda: now[0]
    )
    first = Utterance(on_start=lambda: None)
    buffer.put(first, np.full(20, 1))
    buffer.play_frame()
    now[0] = 0.05
    buffer.put(first, np.full(60, 2))
    buffer.play_frame()
    assert first.gaps_ms == pytest.approx([30])
    blocked = threading.Thread(target=buffer.put, args=(first, np.full(200, 3)))
    blocked.start()
    buffer.interrupt()
    blocked.join()
    buffer.put(first, np.full(20, 4))
    buffer.put(Utterance(on_start=lambda: None), np.full(20, 5))
    buffer.close()
    buffer.run(sleep=lambda _: None)
    assert np.ravel(played) == pytest.approx([1, 0, 2, 0.05, 5, 0.07])


class Voice:
    rate = RATE

    def __init__(self, name="voice", before=lambda: None):
        self.name, self.before, self.said = name, before, []

    def synthesise(self, text):
        self.before()
        self.said.append(text)
        return np.ones(10, np.float32)


def fail():
    raise OSError


def test_a_voice_that_hangs_or_fails_gives_way(real_time_app):
    turn, never = otelvoice.start_turn(), threading.Event()
    voices = FallbackVoices(turn.start_stage, [Voice("slow", never.wait), Voice()], timeout_s=0.05)
    assert (len(voices.speak("a")), len(voices.speak("b")), voices.fallback) == (10, 10, "voice")
    assert [span.status.is_ok for span in real_time_app.spans] == [False, True, True]
    never.set()


class Models:
    """The ASR, the search and the LLM."""

    name, continues_replies = "script", False

    def __init__(self):
        self.guesses, self.final, self.asked, self.tokens = iter(()), "", [], 0
        self.reply = lambda: iter(["We open ", "at ten. ", "Bye."])

    def transcribe(self, audio):
        return next(self.guesses, self.final)

    def best_passage(self, question):
        return Passage("hours", question, similarity=0.1 if "rain" in question else 0.6)

    def stream_on_demand(self, messages, max_tokens, fixed):
        self.asked.append(messages[-1]["content"])
        for token in self.reply():
            self.tokens += 1
            yield token


class ScriptedEndpointer:
    """A frame's first sample says how long the silence has been."""

    def __init__(self, rate, gap_ms):
        self.silence_ms = None

    def feed(self, audio, turn):
        self.silence_ms = None if audio[0] >= 400 else audio[0]
        return audio[0] == 400


@pytest.fixture
def resources(real_time_app, monkeypatch):
    monkeypatch.setattr(turn_taking, "Endpointer", ScriptedEndpointer)
    models = Models()
    return AgentResources(models, Normaliser([]), models, models, (Voice(),), Filler(Voice()))


def call(resources, guesses, final=None, *, during=lambda agent: None, **levers):
    resources.llm.guesses, resources.llm.final, played = iter(guesses), final or guesses[-1], []
    with otelvoice.turn() as turn:
        agent = eager.Exchange(
            turn, resources, Levers(**levers), lambda audio, at: played.append(at)
        )
        for _ in guesses:
            agent.hear(np.array([0.0]))
            agent.hear(np.array([100.0]))
            wait_until(lambda: agent.is_fully_synthesised() or not levers.get("speculate", True))
        assert (agent.hear(np.array([400.0])), played) == (True, [])
        turn.endpoint(silence_ms=400)
        agent.start_answer()
        meanwhile = threading.Thread(target=during, args=(agent,))
        meanwhile.start()
        agent.speak()
        meanwhile.join()
    return turn.record()


def test_a_guess_is_kept_only_if_the_final_transcript_is_the_same(resources):
    kept = call(resources, ["when do", "when do you open"])
    assert (kept["status"], len(resources.llm.asked)) == ("answered", 2)
    assert (
        kept["at"]["decided"] < kept["at"]["first_text"] < kept["e2e_ms"] < 400 <= kept["heard_ms"]
    )
    assert kept["discarded_ms"] > 0
    assert call(resources, ["when do you open"])["discarded_ms"] is None
    redone = call(resources, ["hen do you open"], "when do you open", one_pass_asr=False)
    assert 400 < redone["at"]["decided"] < redone["e2e_ms"]
    assert "when do you open" in resources.llm.asked[-1]


def test_an_unfinished_phrase_gets_a_longer_gap(resources):
    caller, second = turn_taking.TurnTaking(400), np.full(16_000, 500.0)
    caller.hear(np.array([400.0]))
    finished = [
        caller.is_over(text) for text in ("Okay.", "Where is my?", "Thanks.", "Where is it?")
    ]
    caller.hear(second)
    assert (finished, caller.is_over("okay")) == ([False, False, True, True], True)


def test_what_it_did_not_hear_or_does_not_know_is_not_made_up(resources):
    call(resources, ["Will it rain tomorrow?"])
    assert (resources.llm.asked, "do not know" in " ".join(resources.voices[0].said)) == ([], True)
    assert canned_reply("") == "Sorry, I did not catch that."


def test_without_canned_replies_the_llm_answers_what_no_paragraph_covers(resources):
    call(resources, ["Will it rain tomorrow?"], canned_replies=False)
    assert len(resources.llm.asked) == 1


def test_a_reply_is_begun_for_an_llm_that_can_go_on_from_it(resources):
    resources.llm.continues_replies, resources.llm.reply = True, lambda: iter([" ten."])
    call(resources, ["On Saturday we open at ten."])
    assert resources.llm.asked == ["On Saturday we"]
    assert " ".join(resources.voices[0].said) == "On Saturday we ten."


def test_the_caches_go_stale_apart_and_keep_nothing_personal(resources):
    def use(resources, question="when do you open", audio_cache=True):
        before = len(resources.llm.asked), len(resources.voices[0].said)
        record = call(resources, [question], text_cache=True, audio_cache=audio_cache)
        wrote, spoke = (
            len(resources.llm.asked) > before[0],
            len(resources.voices[0].said) > before[1],
        )
        return record["attributes"]["cache"], wrote, spoke

    assert use(resources, "when is my order ready") == use(resources) == ("generated", True, True)
    assert use(resources, audio_cache=False) == ("text_hit", False, True)
    assert use(resources, "your hours please") == ("audio_hit", False, False)
    assert use(replace(resources, voice_version="2")) == ("text_hit", False, True)
    for changed in ("policy_version", "store", "language"):
        assert use(replace(resources, **{changed: "other"})) == ("audio_hit", True, False)


def test_a_filler_moves_only_the_perceived_wait(resources, real_time_app):
    def covered():
        wait_until(lambda: any("voice.stage.filler" in s.attributes for s in real_time_app.spans))

    late = replace(resources, voices=(Voice(before=covered),))
    record = call(late, ["when do you open"], speculate=False, filler_after_ms=1)
    assert record["perceived_ms"] == record["at"]["filler_start"] < record["e2e_ms"]
    prompt = call(resources, ["when do you open"], filler_after_ms=1)
    assert prompt["perceived_ms"] == prompt["heard_ms"]


def test_after_the_last_voice_comes_text(resources):
    record = call(
        replace(resources, voices=(Voice(before=fail), Voice(before=fail))), ["when do you open"]
    )
    assert (record["attributes"]["fallback"], record["heard_ms"]) == ("text", None)
    assert "text_shown" in record["at"]


def test_a_barge_in_cancels_the_llm(resources, real_time_app):
    resources.llm.reply = lambda: (f"word{n} " for n in count())

    def interrupt(agent):
        agent.is_playing.wait()
        agent.hear(np.array([0.0]))

    record = call(resources, ["when do you open"], during=interrupt, speculate=False)
    assert {"barge_in", "playback_stop"} <= record["at"].keys()
    assert real_time_app.span("llm").attributes["voice.outcome"] == "cancelled"
