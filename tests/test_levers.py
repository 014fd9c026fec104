"""The eager agent's parts, with scripted models."""

import threading
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import otelvoice
from otelvoice._agent import eager, turn_taking
from otelvoice._agent.caches import Cache
from otelvoice._agent.chunker import GROWING, Lengths, chunks
from otelvoice._agent.fallback import Voices
from otelvoice._agent.filler import Filler
from otelvoice._agent.levers import Kit, Levers
from otelvoice._agent.normalise import Normaliser
from otelvoice._agent.playback import PlaybackBuffer, Utterance
from otelvoice._agent.reflex import reflex_reply
from otelvoice._agent.retrieval import Passage
from otelvoice._demo.quality import error_rate, plain

from support.programs import wait_until

RATE = 1_000


@given(
    st.lists(st.text('ab 다요.,3\n。、字"Dr', max_size=6), max_size=40),
    st.integers(1, 8),
    st.integers(0, 20),
)
def test_the_chunker_loses_no_character(tokens, least, more):
    found = list(chunks(tokens, [Lengths(least, least + more)]))
    assert "".join(found) == "".join(tokens)
    assert all(found)


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ((4, 40), ["It is 3.5 miles. ", "Ask Dr. Kim for 1,000 more! ", "Thanks."]),
        ((2, 8), ["Ask ", "Dr. Kim ", "for ", "1,000.50 ", "now"]),
        ((12, 40), ["Yes. We open at ten. ", "Goodbye."]),
        ((6, 30), ["We take cash and cards, ", "but we do not take any checks."]),
        ((4, 30), ["안녕하세요 ", "주문하신 상품은 내일 도착합니다 ", "감사합니다"]),
        ((4, 16), ["재고는 있지만 ", "배송이 조금 늦어질 수 있어요"]),
        ((2, 12), ["「こんにちは。」", "営業は十時からですが、", "日曜は休みです。", "どうぞ"]),
    ],
)
def test_where_it_cuts(lengths, expected):
    text = "".join(expected)
    for tokens in (text, [text]):
        assert list(chunks(tokens, [Lengths(*lengths)])) == expected


def test_the_first_chunk_is_short_and_no_chunk_passes_its_maximum():
    sizes = [len(chunk.strip()) for chunk in chunks("one two three four five " * 20)]
    assert sizes[:3] == pytest.approx([lengths.most for lengths in GROWING], abs=5)
    assert all(size <= GROWING[min(n, 2)].most for n, size in enumerate(sizes))


@pytest.mark.parametrize(
    ("heard", "written"),
    [
        ("two hundred and forty-five dollars", "245 dollars"),
        ("order four two seven oh", "order 427 oh"),
        ("three point five or one thousand two hundred", "3.5 or 1200"),
        ("between five and ten in twenty twenty six", "between 5 and 10 in 2026"),
        ("which one is on mil street", "which one is on Mill Street"),
        ("my name is kim", "my name is Kim"),
    ],
)
def test_transcripts_are_normalised(heard, written):
    assert Normaliser(["The door is on Mill Street."])(heard).text == written


def test_a_reflex_answers_only_a_whole_utterance():
    assert reflex_reply("Thank you very much.") == "You're welcome."
    assert reflex_reply("thanks and when do you open") is None


def test_error_rates():
    assert error_rate([("kitten", "sitting"), ("abcd", "abcd")]) == 0.3
    assert plain("Dr. Kim: $1,025 on the 3rd") == plain("doctor kim 1025 dollars on the three")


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
    voices = Voices(turn.start_stage, [Voice("slow", never.wait), Voice()], timeout_s=0.05)
    assert (len(voices.speak("a")), len(voices.speak("b")), voices.fallback) == (10, 10, "voice")
    assert [span.status.is_ok for span in real_time_app.spans] == [False, True, True]
    never.set()


class Models:
    """The ASR, the search and the LLM."""

    name = "script"

    def __init__(self):
        self.guesses, self.final, self.asked, self.tokens = iter(()), "", [], 0
        self.reply = lambda: iter(["We open ", "at ten. ", "Bye."])

    def feed(self, audio):
        pass

    def partial(self):
        return next(self.guesses)

    def finish(self):
        return self.final

    def best_passage(self, question):
        return Passage("hours", question)

    def stream_on_demand(self, messages, max_tokens, fixed):
        self.asked.append(messages[-1]["content"])
        for token in self.reply():
            self.tokens += 1
            yield token


class ScriptedEndpointer:
    """A frame's first sample says how long the silence has been."""

    def __init__(self, rate, gap_ms):
        self.silence_ms = None

    def feed(self, audio):
        self.silence_ms = None if audio[0] >= 400 else audio[0]
        return audio[0] == 400


@pytest.fixture
def kit(real_time_app, monkeypatch):
    monkeypatch.setattr(turn_taking, "Endpointer", ScriptedEndpointer)
    models = Models()
    return Kit(models, models, Normaliser([]), models, models, (Voice(),), Filler(Voice()))


def call(kit, guesses, final=None, *, during=lambda agent: None, **levers):
    kit.llm.guesses, kit.llm.final, played = iter(guesses), final or guesses[-1], []
    with otelvoice.turn() as turn:
        agent = eager.Exchange(turn, kit, Levers(**levers), lambda audio, at: played.append(at))
        for _ in guesses:
            agent.hear(np.array([0.0]))
            agent.hear(np.array([100.0]))
            wait_until(lambda: agent.has_made_all() or not levers.get("speculate", True))
        assert (agent.hear(np.array([400.0])), played) == (True, [])
        turn.endpoint(silence_ms=400)
        agent.take_the_floor()
        meanwhile = threading.Thread(target=during, args=(agent,))
        meanwhile.start()
        agent.speak()
        meanwhile.join()
    return turn.record()


def test_a_guess_is_kept_only_if_the_final_transcript_is_the_same(kit):
    kept = call(kit, ["when do", "when do you open"])
    assert (kept["status"], len(kit.llm.asked)) == ("answered", 2)
    assert (
        kept["at"]["decided"] < kept["at"]["first_text"] < kept["e2e_ms"] < 400 <= kept["heard_ms"]
    )
    assert kept["discarded_ms"] > 0
    assert call(kit, ["when do you open"])["discarded_ms"] is None
    redone = call(kit, ["hen do you open"], "when do you open")
    assert 400 < redone["at"]["decided"] < redone["e2e_ms"]
    assert "when do you open" in kit.llm.asked[-1]


def test_an_unfinished_phrase_gets_a_longer_gap(kit):
    caller, second = turn_taking.TurnTaking(400), np.full(16_000, 500.0)
    caller.hear(np.array([400.0]))
    finished = [caller.is_over(text) for text in ("okay", "where is my", "thanks", "where is it")]
    caller.hear(second)
    assert (finished, caller.is_over("okay")) == ([False, False, True, True], True)


def test_the_caches_go_stale_apart_and_keep_nothing_personal(kit):
    def use(kit, question="when do you open", audio_cache=True):
        before = len(kit.llm.asked), len(kit.voices[0].said)
        record = call(kit, [question], text_cache=True, audio_cache=audio_cache)
        wrote, spoke = len(kit.llm.asked) > before[0], len(kit.voices[0].said) > before[1]
        return record["attributes"]["cache"], wrote, spoke

    assert use(kit, "when is my order ready") == use(kit) == ("generated", True, True)
    assert use(kit, audio_cache=False) == ("text_hit", False, True)
    assert use(kit, "your hours please") == ("audio_hit", False, False)
    assert use(replace(kit, voice_version="2")) == ("text_hit", False, True)
    for changed in ("policy_version", "store", "language"):
        assert use(replace(kit, **{changed: "other"})) == ("audio_hit", True, False)


def test_a_filler_moves_only_the_perceived_wait(kit, real_time_app):
    def covered():
        wait_until(lambda: any("voice.stage.filler" in s.attributes for s in real_time_app.spans))

    late = replace(kit, voices=(Voice(before=covered),))
    record = call(late, ["when do you open"], speculate=False, filler_after_ms=1)
    assert record["perceived_ms"] == record["at"]["filler_start"] < record["e2e_ms"]
    prompt = call(kit, ["when do you open"], filler_after_ms=1)
    assert prompt["perceived_ms"] == prompt["heard_ms"]


def test_after_the_last_voice_comes_text(kit):
    record = call(
        replace(kit, voices=(Voice(before=fail), Voice(before=fail))), ["when do you open"]
    )
    assert (record["attributes"]["fallback"], record["heard_ms"]) == ("text", None)
    assert "text_shown" in record["at"]


def test_a_barge_in_cancels_the_llm(kit, real_time_app):
    kit.llm.reply = lambda: (f"word{n} " for n in count())

    def interrupt(agent):
        agent.is_playing.wait()
        agent.hear(np.array([0.0]))

    record = call(kit, ["when do you open"], during=interrupt, speculate=False)
    assert {"barge_in", "playback_stop"} <= record["at"].keys()
    assert real_time_app.span("llm").attributes["voice.outcome"] == "cancelled"
