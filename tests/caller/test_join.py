import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelvoice._caller import notes
from otelvoice._caller.call import CallResult
from otelvoice._caller.join import join
from otelvoice._caller.matching import match_turns
from otelvoice._model.build import build_record
from otelvoice._model.turn import Instant, TurnFacts, Work

from support.phone_line import START, ns


def record(call, speech_end, work=(), **marks):
    facts = TurnFacts(f"trace {call}", f"span {speech_end}", ns(speech_end), conversation=call)
    facts.marks = {name: Instant(ns(speech_end + ms)) for name, ms in marks.items()}
    facts.marks["speech_end"], facts.work = Instant(ns(speech_end)), list(work)
    return build_record(facts)


def outside(call, speech_end, heard):
    return record(call, speech_end, playback_start=heard)


def inside(call, end, llm=300, **marks):
    """Its wait is 520 ms more than its LLM's time."""
    work = [
        Work(0, "asr_final", ns(end + 300), ns(end + 400)),
        Work(1, "llm", ns(end + 400), ns(end + 400 + llm), first_output=ns(end + 400 + llm)),
        Work(2, "tts", ns(end + 400 + llm), ns(end + 900 + llm), first_output=ns(end + 500 + llm)),
    ]
    return record(call, end, work, **{"endpoint": 300, "playback_start": 520 + llm} | marks)


def joined(ours, theirs, sounds=()):
    call = CallResult("a", [ours], sounds_unix_ms=[START / 1e6 + ms for ms in sounds])
    return join([call], [theirs]), call.records[0]


def test_the_wait_is_the_callers_and_the_stages_are_the_agents():
    theirs = inside("a", 1_040)
    result, turn = joined(outside("a", 1_000, 950), theirs)
    assert (turn.heard_ms, turn.transport_ms, turn.span_id) == (950, 130, theirs.span_id)
    assert turn.path == theirs.path | {"transport": 130}
    assert turn.stages == theirs.stages | {"unattributed": 130}
    assert (result.joined, result.disagreements, turn.notes) == (1, [], [])


@given(late=st.integers(-400, 400), heard=st.integers(50, 3_000))
def test_the_parts_always_add_up_and_none_is_negative(late, heard):
    result, turn = joined(outside("a", 1_000, heard), inside("a", 1_000 + late))
    for parts in (turn.path, turn.stages):
        values = [ms for ms in parts.values() if ms is not None]
        assert (sum(values), min(values) >= 0) == (pytest.approx(heard), True)
    assert turn.heard_ms == turn.at["playback_start"] == heard
    assert bool(result.disagreements) == (heard < 820 - 50)


def test_a_vad_that_ends_speech_too_soon_costs_only_the_endpoint():
    _, turn = joined(outside("a", 1_000, 790), inside("a", 960))
    assert (turn.stages["endpoint"], turn.endpoint_ms, turn.stages["playback"]) == (270, 270, 20)


@pytest.mark.parametrize(("sounds", "heard"), [((1_600, 3_130), 2_130), ((1_600,), 2_120)])
def test_a_filler_is_told_from_the_answer(sounds, heard):
    theirs = inside("a", 1_020, llm=1_500, filler_start=500)
    _, turn = joined(outside("a", 1_000, 600), theirs, sounds)
    assert (turn.perceived_ms, turn.heard_ms) == (600, heard)
    assert turn.is_estimate("wait_ms") == (len(sounds) == 1)


def test_an_answer_that_the_caller_never_heard_is_no_reply():
    result, turn = joined(record("a", 1_000, gave_up=10_000), inside("a", 1_020))
    assert (turn.status, turn.wait_ms, turn.notes) == ("no_reply", None, [notes.NOT_HEARD])
    assert result.disagreements[0].agent_wait_ms == 820


def test_a_turn_with_no_spans_keeps_the_callers_wait():
    result, turn = joined(outside("a", 1_000, 900), inside("b", 60_000))
    assert (result.joined, turn.heard_ms, turn.notes) == (0, 900, [notes.NOT_IN_SPANS])


def calls(names, *, clock_error=0, delay=60, apart=0, turns=4):
    """The same script on each. The agent's LLM time says which call a turn is of."""
    rng, ours, theirs = random.Random(1), [], []
    for number, name in enumerate(names):
        for turn in range(turns):
            end = number * apart + turn * 6_000 + rng.randrange(300) * bool(apart and turn)
            ours.append(outside(f"call{number}", end, 520 + 100 + number + 2 * delay))
            theirs.append(
                inside(name, end + delay + rng.uniform(-8, 8) + clock_error, 100 + number)
            )
    return ours, theirs


def is_right(pairs, count):
    right = [a.conversation_id == f"call{round(b.llm_ttft_ms) - 100}" for a, b in pairs]
    return right == [True] * count


@pytest.mark.parametrize("clock_error", [0, 4_000, -90_000])
def test_calls_in_step_are_joined_by_their_ids_on_any_clock(clock_error):
    ours, theirs = calls([f"call{n}" for n in range(6)], clock_error=clock_error)
    pairs = match_turns(ours, theirs)
    assert is_right(pairs, 24)
    assert all(abs(b.time - a.time - clock_error) < 100 for a, b in pairs)


@pytest.mark.parametrize("delay", [5, 150, 330])
@pytest.mark.parametrize("turns", [1, 4])
def test_calls_with_other_ids_are_joined_by_time(delay, turns):
    assert is_right(match_turns(*calls("abcdefgh", delay=delay, apart=330, turns=turns)), 8 * turns)


def test_turns_that_name_no_conversation_are_joined_by_time():
    assert is_right(match_turns(*calls([None] * 3, apart=900)), 12)


def test_calls_that_cannot_be_told_apart_are_not_joined():
    assert match_turns(*calls("abc")) == []
