"""Turns of a speech-to-speech service, whose spans give a total at most.

Its `stt` spans stay open into the next turn, and its `ttfb` may be the transcript's, so only the
`turn` spans are timed.
"""

from otelvoice._assembly.calls import Call, Fact
from otelvoice._model.turn import NS_PER_MS, TurnFacts, Untimed, to_ms, unanswered_status

_LONGEST_GREETING = 3_000 * NS_PER_MS  # to make; no question and answer fit in less


def turns_with_only_a_total(call: Call) -> list[TurnFacts]:
    turns = []
    spans = call.named("turn")
    if len(spans) <= 1 and len(call.named("llm_response")) > 1 and not call.first_value("latency"):
        return _one_for_each_reply(call)
    replies = [call.children(span.id, "llm_response", "tts") for span in spans]
    for index, (span, responses) in enumerate(zip(spans, replies, strict=True)):
        later = spans[index + 1] if index + 1 < len(spans) else None
        was_speaking = "interrupted" in span.values and later is not None
        # A reply's span is made when the model is done, which may be after it was interrupted.
        if was_speaking and not responses and replies[index + 1]:
            responses.append(replies[index + 1].pop(0))
        start = span.start
        own = []
        # The bot speaks once in a turn span, so an earlier, cancelled reply was never heard.
        for response in responses[:-1]:
            if "cancelled" in response.values and span.values.get("number") != 1:
                own.append(TurnFacts(call.trace_id, span.id, start, response.end))
                own[-1].untimed, start = Untimed("superseded"), response.end
        if last := _last_in(call, span, start, responses, was_speaking):
            own.append(last)
        for position, turn in enumerate(own):
            turn.position = position
        turns += own
    return turns


def _one_for_each_reply(call: Call) -> list[TurnFacts]:
    """Gemini with no VAD tells Pipecat of no turns, so only its replies show them."""
    turns, start = [], call.facts[0].start
    first_words = min((stt.start for stt in call.named("stt")), default=start + _LONGEST_GREETING)
    for response in call.named("llm_response"):
        turn = TurnFacts(call.trace_id, response.id, start, response.end)
        turn.reply, turn.labels = response.values.get("text"), response.model_label("llm")
        if response.start < first_words:
            turn.work.append(response.as_work("tts"))  # a greeting
        else:
            turn.problems.append("speech end is unknown")
        turns.append(turn)
        start = response.end
    return turns


def _last_in(
    call: Call, span: Fact, start: int, responses: list[Fact], was_speaking: bool
) -> TurnFacts | None:
    turn = TurnFacts(call.trace_id, span.id, start, span.end)
    said = [stt.values["text"] for stt in call.children(span.id, "stt") if "text" in stt.values]
    turn.transcript = said[0] if said else None
    for response in responses[-1:]:
        turn.reply = response.values.get("text")
        turn.labels = response.model_label("tts" if response.name == "tts" else "llm")
    is_greeting = span.values.get("number") == 1 and not said  # that span opens with the call
    if latency := span.values.get("latency"):
        turn.framework_wait_ms = to_ms(latency)
        turn.untimed = Untimed("answered", turn.framework_wait_ms)
    elif responses and is_greeting:
        turn.work.append(responses[-1].as_work("tts"))
    elif responses or was_speaking:
        turn.problems.append("speech end is unknown")
    elif said:
        turn.untimed = Untimed(unanswered_status(span.end - start))
    else:
        return None
    return turn
