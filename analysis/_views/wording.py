"""The one name that each thing has in prose, and the phrases that several views share."""

from collections.abc import Callable, Iterable, Mapping

from otelvoice._model.record import PATH
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.worst import WorstTurn
from otelvoice.analysis._turns.statistics import Interval

NAMES = {
    # The stages
    "endpoint": "end-of-turn detection",
    "asr_final": "transcription",
    "retrieve": "retrieval",
    "llm_first_token": "LLM time to first token",
    "first_audio_after_token": "sentence buffering + TTS",
    "playback": "playback delay",
    "unattributed": "unexplained time",
    # The other keys of `path`
    "llm": "LLM",
    "tool": "tool calls",
    "text_buffer": "sentence buffering",
    "tts": "TTS",
    "speech_to_speech": "speech-to-speech model",
    "leading_silence": "silence at the reply's start",
    "untraced": "time with no span",
    "transport": "network and audio buffers",
    # The other steps of a waterfall
    "speaking": "agent speaks",
    "filler_start": "filler starts",
    "caller_resumed": "caller speaks again",
    "barge_in": "caller interrupts",
    "gave_up": "caller gives up",
    # A record's fields
    "wait_ms": "whole wait",
    "heard_ms": "wait to playback",
    "e2e_ms": "wait to first audio",
    "perceived_ms": "wait to any sound",
    "waited_ms": "wait with no answer",
    "framework_wait_ms": "framework's own figure",
    "barge_in_ms": "interruption to silence",
    "endpoint_ms": "end-of-turn detection",
    "transcript_ms": "speech end to transcript",
    "loop_lag_ms": "longest event loop stall",
    "transport_ms": "network and audio buffers",
    "greeting_ms": "connection to greeting",
    "gap_ms": "longest gap in a reply",
    "asr_ms": "turn end to transcript",
    "retrieve_ms": "turn end to retrieval",
    "llm_first_ms": "turn end to first token",
    "llm_done_ms": "turn end to last token",
    "first_audio_ms": "turn end to first audio",
    "tts_done_ms": "turn end to last audio",
    "playback_ms": "turn end to playback",
    "llm_ttft_ms": "LLM alone",
    "tts_ttfa_ms": "TTS alone",
    "tool_ms": "tool calls",
    "retry_ms": "failed requests",
    "chunk_fill_ms": "filling a first audio chunk",
    "discarded_ms": "discarded work",
    # The statuses that a budget limits
    "no_reply": "turns with no answer",
    "incomplete": "incomplete turns",
    "cut_off": "callers cut off",
}

ESTIMATE_MARK = "~ marks an estimate. See `inferred` in `otelvoice records`."

_WHY_LEFT_OUT = {
    "no_reply": "the caller got no answer",
    "superseded": "the caller went on speaking",
    "unprompted": "the agent spoke first",
    "incomplete": "data is missing or impossible",
}


def name_of(key: str) -> str:
    """A kind of work that the app named itself keeps that name."""
    key = key.removeprefix(PATH)
    return NAMES.get(key, key)


def name_in_sentence(key: str) -> str:
    return f"the {NAMES[key]}" if key in ("llm", "tts") else name_of(key)


def name_and_key(key: str) -> str:
    """For a sentence after which the reader may look the thing up, or edit a budget."""
    key = key.removeprefix(PATH)
    return f"{name_of(key)} ({key})" if name_of(key) != key else key


def figure(ms: float | None, estimated: object = False) -> str:
    return ("~" if estimated and ms is not None else "") + milliseconds(ms)


def length_text(ms: float | None) -> str:
    """Of a call or a silence, in the two largest units that it needs."""
    if ms is None:
        return "-"
    minutes, seconds = divmod(round(ms / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24:,} days"
    parts = [(hours, "h"), (minutes, "min")] if hours else [(minutes, "min"), (seconds, "s")]
    return " ".join(f"{count} {unit}" for count, unit in parts if count) or "0 s"


def share_text(share: float) -> str:
    """Neither 0% nor 100% unless it is so."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def wait_of(turn: WorstTurn) -> str:
    wait = f"{figure(turn.wait_ms, turn.estimated)} ms"
    if turn.status == "no_reply":
        return "no answer" + f" in {wait}{' or more' * turn.at_least}" * (turn.wait_ms is not None)
    return _WHY_LEFT_OUT.get(turn.status, "wait unknown") if turn.wait_ms is None else wait


def series(items: Iterable[str], last: str = "and") -> str:
    *others, final = items
    return f"{', '.join(others)}{',' * (len(others) > 1)} {last} {final}" if others else final


def range_text(interval: Interval, spell: Callable[[float], str] = milliseconds) -> str:
    low, high = interval
    if low is None:
        return "too few turns" if high is None else f"at most {spell(high)}"
    if high is None:
        return f"at least {spell(low)}"
    return " to ".join(dict.fromkeys((spell(low), spell(high))))


def left_out(turns: Mapping[str, int], side: str = "") -> list[str]:
    """A sentence for each status but `answered`. `turns` has the count of each."""
    return [
        f"Left out {counted(turns[status], 'turn')}{side} in which {why} ({status})."
        for status, why in _WHY_LEFT_OUT.items()
        if turns[status]
    ]
