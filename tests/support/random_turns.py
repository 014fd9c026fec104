"""Any sequence of API calls, sensible or not."""

from hypothesis import strategies as st

import otelvoice
from otelvoice._model.names import MARKS

KINDS = ("asr_final", "retrieve", "tool", "llm", "tts", "playback", "guard", "tts.chunk")
STAGE_CALLS = ("first", "end", "end", "discard", "fail")

steps = st.lists(
    st.tuples(
        st.sampled_from(("start", "start", "start", "mark", "endpoint", "end_turn", *STAGE_CALLS)),
        st.integers(0, 55),
        st.sampled_from((0, 0.0004, 1, 7.77777, 90, 400)),
    ),
    min_size=15,
    max_size=40,
)


def perform(script, clock, **labels):
    turn, stages = otelvoice.start_turn(**labels), []
    turn.endpoint(silence_ms=300)
    for call, choice, delay in script:
        clock.sleep(delay)
        stage = stages[choice % len(stages)] if stages else None
        if call == "start":
            after = stage if choice % 3 == 0 else None
            kind = KINDS[choice % len(KINDS)]
            stages.append(turn.start_stage(kind, after=after, filler=choice % 11 == 0))
        elif call == "mark":
            turn.mark(MARKS[choice % len(MARKS)], ago_ms=choice % 7, estimated=choice % 5 == 0)
        elif call == "endpoint":
            turn.endpoint(silence_ms=choice * 10)
        elif call == "end_turn":
            turn.end()
        elif stage:
            stage.end(OSError()) if call == "fail" else getattr(stage, call)()
    for scope in (*stages, turn):
        scope.end()
    return turn
