"""The critical path of turns whose stages overlap."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelvoice._model.build import build_record
from otelvoice._model.turn import NS_PER_MS, Endpoint, TurnFacts, Work

ENDPOINT_MS, LLM_START_MS = 600, 1000


def at(ms):
    return (10**6 + ms) * NS_PER_MS


def path_of(*stages, tts_start=1200):
    """`stages` are (kind, start, end) in ms after speech end. The LLM and the TTS follow them."""
    work = [Work(n, kind, at(start), at(end)) for n, (kind, start, end) in enumerate(stages)]
    work += [
        Work(98, "llm", at(LLM_START_MS), at(1200), first_output=at(1200)),
        Work(99, "tts", at(tts_start), at(1300), first_output=at(1300), input_ready=at(1200)),
    ]
    endpoints = [Endpoint(100, at(ENDPOINT_MS), at(0))]
    return build_record(TurnFacts("t", "s", at(0), endpoints=endpoints, work=work)).path


@pytest.mark.parametrize("background", [[], [("audit", 100, 5000)]])
@pytest.mark.parametrize("retrieve_end", [990, 1100])
def test_a_stage_that_runs_on_into_the_next_keeps_its_time(retrieve_end, background):
    path = path_of(("retrieve", 600, retrieve_end), ("tool", 950, 1000), *background)
    assert path == {"endpoint": 600, "retrieve": 350, "tool": 50, "llm": 200, "tts": 100}


def test_a_tts_that_waits_for_its_text_is_not_running():
    assert path_of(tts_start=600) == {"endpoint": 600, "untraced": 400, "llm": 200, "tts": 100}


@given(
    st.lists(
        st.tuples(
            st.sampled_from(("asr_final", "retrieve", "tool", "guard")),
            st.integers(0, LLM_START_MS - 1),
            st.integers(1, 500),
        ),
        max_size=6,
    )
)
def test_untraced_is_the_time_in_which_no_stage_of_the_wait_ran(drawn):
    stages = [(kind, start, start + length) for kind, start, length in drawn]
    busy = {ms for _, start, end in stages if end <= 1300 for ms in range(start, end)}
    path = path_of(*stages)
    assert path.get("untraced", 0) == len(set(range(ENDPOINT_MS, LLM_START_MS)) - busy)
    assert sum(path.values()) == 1300
