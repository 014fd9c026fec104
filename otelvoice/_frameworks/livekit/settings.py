"""The settings of a live `AgentSession` that bear on the wait."""

from typing import Any

from livekit.agents import stt, tts
from livekit.agents.utils import is_given

from otelvoice._model.settings import as_labels


def settings_of(session: Any) -> dict[str, Any]:
    # An agent may override the session's options, and only its activity has the outcome.
    activity, options = getattr(session, "_activity", None), session.options
    endpointing = getattr(activity, "endpointing_opts", options.endpointing)
    preemptive = getattr(activity, "preemptive_generation_opts", options.preemptive_generation)
    detection, vad = _in_use(session, "turn_detection"), _in_use(session, "vad")
    has_model = detection is not None and not isinstance(detection, str)
    stt_streams = streams(session, "stt")
    has_timers = stt_streams is not None and detection not in ("manual", "realtime_llm")
    silence = getattr(getattr(vad, "_opts", vad), "min_silence_duration", None)
    return as_labels(
        turn_strategy=type(detection).__name__ if has_model else detection,
        min_silence_duration=silence if has_timers else None,
        min_delay=endpointing["min_delay"] if has_timers else None,
        max_delay=endpointing["max_delay"] if has_timers and has_model else None,
        stt_streams=stt_streams,
        preemptive_generation=preemptive["enabled"] if has_timers else None,
        tts_takes_tokens=streams(session, "tts"),  # LiveKit calls that streaming
    )


def streams(session: Any, service: str) -> bool | None:
    """Whether the STT or the TTS takes its input as a stream. None if there is no such service."""
    model = _in_use(session, service)
    is_adapted = isinstance(model, stt.StreamAdapter | tts.StreamAdapter)
    return None if model is None else model.capabilities.streaming and not is_adapted


def _in_use(session: Any, name: str) -> Any:
    own = getattr(session.current_agent, name)
    return own if is_given(own) else getattr(session, name)
