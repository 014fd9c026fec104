"""The settings of a framework that bear on the wait. A turn keeps each as a label."""

from collections.abc import Mapping

SETTING_PREFIX = "setting."

# Each has the framework's own name where there is one. Durations are in seconds.
STAGE_OF_SETTING = {
    "turn_strategy": "endpoint",
    "stop_secs": "endpoint",
    "user_speech_timeout": "endpoint",
    "smart_turn_stop_secs": "endpoint",
    "ttfs_p99_latency": "endpoint",
    "min_silence_duration": "endpoint",
    "min_delay": "endpoint",
    "max_delay": "endpoint",
    "stt_streams": "asr_final",
    "preemptive_generation": "llm_first_token",
    "text_aggregation_mode": "first_audio_after_token",
    "tts_streams": "first_audio_after_token",
    "tts_takes_tokens": "first_audio_after_token",
    "chunk_size": "first_audio_after_token",
}
VAD_SILENCES = ("stop_secs", "min_silence_duration")


def as_labels(**settings: object) -> dict[str, object]:
    return {SETTING_PREFIX + name: value for name, value in settings.items() if value is not None}


def timers_s(settings: Mapping[str, float]) -> float:
    """From speech end to the earliest decision. Only `user_speech_timeout` follows the VAD."""
    silence = max(settings.get(name, 0) for name in VAD_SILENCES)
    return max(
        silence + settings.get("user_speech_timeout", 0),
        settings.get("min_delay", 0),
        settings.get("ttfs_p99_latency", 0),
    )
