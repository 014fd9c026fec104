"""What the bot set out to say, from Pipecat's `llm` and `tts` spans."""

import re
from bisect import bisect_right

from otelvoice._assembly.calls import Call, Fact
from otelvoice._assembly.conversation.events import END, SAME_MOMENT, Speech
from otelvoice._model.turn import NS_PER_MS

_RECENT_REQUESTS = 4
_LAST_SENTENCE = 300 * NS_PER_MS  # from the end of an LLM's text to the TTS's start on it
_WORDS = re.compile(r"\w+")


def read_speeches(call: Call) -> list[Speech]:
    """Each has the id of its `turn` span."""
    has_metrics = any("ttfb" in span.values for span in call.named("tts"))
    turns = {span.id: span for span in call.named("turn")}
    user_turns = sorted(map(END, call.named("stt")))
    speeches: list[Speech] = []
    spoke_at = 0
    requests: list[tuple[Fact, Speech]] = []
    for span in sorted(
        call.named("llm", "tts"), key=lambda s: s.start + (s.name == "tts") * SAME_MOMENT
    ):
        if span.name == "llm":
            # A request from before the bot last answered is over, and nothing follows from it.
            earlier = requests[-1] if requests else None
            if earlier and earlier[0].end <= spoke_at and not earlier[1].calls_tool:
                earlier = None
            speeches.append(_request(span, earlier, user_turns))
            requests.append((span, speeches[-1]))
            continue
        speech = _writer_of(span, requests[-_RECENT_REQUESTS:])
        if speech is None:
            speech = Speech(
                span.parent or span.id, span.start, "script", text=span.values.get("text")
            )
            speeches.append(speech)
        spoke_at = span.end if speech.source == "llm" else spoke_at
        _add_synthesis(speech, span, turns.get(span.parent or ""), has_metrics)
    return speeches


def _request(span: Fact, earlier: tuple[Fact, Speech] | None, user_turns: list[int]) -> Speech:
    speech = Speech(span.parent or span.id, span.start, "llm", text=span.values.get("text"))
    work = span.as_work("llm", _first_output(span))
    # `ttfb` stops at a chunk of any kind, such as one with only a role or with reasoning.
    work.first_estimated = True
    speech.work, speech.labels = [work], span.model_label("llm")
    if speech.text is None:
        speech.calls_tool = work.first_output is not None or "ttfb" not in span.values
        speech.interrupted = not speech.calls_tool
    if earlier and earlier[0].end <= span.start:
        since = bisect_right(user_turns, earlier[0].start)
        if since < bisect_right(user_turns, span.start + SAME_MOMENT):
            earlier[1].interrupted |= not earlier[1].heard_at
        else:
            speech.follows_tool = earlier[1].calls_tool and "asked_afresh" not in span.values
    return speech


def _writer_of(tts: Fact, requests: list[tuple[Fact, Speech]]) -> Speech | None:
    """The LLM request whose text this is. Filters may have changed some of the words."""
    text, best, best_share = tts.values.get("text", ""), None, 0.0
    for span, speech in reversed(requests):  # of two that match as well, the later is taken
        first_text = speech.work[0].first_output or span.start
        if speech.text is None or first_text > tts.end or tts.start > speech.end + _LAST_SENTENCE:
            continue
        # Scripts without spaces have no words to compare.
        share = 1.0 if text.strip()[:8] in speech.text else _share_written(text, speech.text)
        if share == 1:
            return speech
        if share >= 0.6 and share > best_share:
            best, best_share = speech, share
    return best


def _share_written(spoken: str, written: str) -> float:
    words, known = _WORDS.findall(spoken.lower()), set(_WORDS.findall(written.lower()))
    return sum(word in known for word in words) / len(words) if words else 1.0


def _add_synthesis(speech: Speech, span: Fact, turn: Fact | None, has_metrics: bool) -> None:
    work = span.as_work("tts", _first_output(span))
    was_cut = "interrupted" in span.values
    if was_cut:
        work.outcome = "cancelled"
    if speech.source == "llm" and len(speech.work) == 1:
        token = speech.work[0].first_output or 0  # it came between then and the TTS's start
        speech.work[0].first_estimated = not 0 <= span.start - token <= SAME_MOMENT
    speech.work.append(work)
    speech.labels |= span.model_label("tts")
    if work.first_output:
        was_heard = True
    elif was_cut:  # Pipecat calls a turn interrupted only while the bot is speaking
        was_heard = (
            turn is not None and "interrupted" in turn.values and span.end > turn.end - SAME_MOMENT
        )
    else:  # an older websocket service's span ends before its audio comes
        was_heard = not span.failed and (not has_metrics or "ttfb" in span.values)
    if was_heard and not speech.heard_at:
        speech.heard_at, speech.id = work.first_output or span.start, span.parent or span.id
    speech.interrupted |= was_cut and not speech.heard_at


def _first_output(span: Fact) -> int | None:
    """A request that is cut short reports the time that it had waited as its `ttfb`."""
    ttfb: int | None = span.values.get("ttfb")
    if ttfb is None or span.start + ttfb > span.end + SAME_MOMENT:
        return None
    gave_nothing = "interrupted" in span.values if span.name == "tts" else "text" not in span.values
    is_only_the_wait = gave_nothing and span.start + ttfb >= span.end - SAME_MOMENT
    return None if is_only_the_wait else span.start + ttfb
