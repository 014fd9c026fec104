"""LiveKit Agents. docs/start/livekit.md says where each instant comes from."""

from otelvoice._assembly.calls import CallDialect
from otelvoice._frameworks.framework import Framework
from otelvoice._frameworks.livekit import attributes, spans

LIVEKIT = Framework(
    dialect=CallDialect(
        "livekit",
        "agent_session",
        ("agent_turn",),
        attributes.owns,
        attributes.readings,
        spans.turns_of,
    ),
    span_names=attributes.SPAN_NAMES,
    scope="livekit-agents",
    harmless_text=frozenset(
        (
            *attributes.PHONE_CALL_IDS,
            "lk.agent_label",
            "lk.eou.outcome",
            "lk.eou.source",
            "lk.function_tool.name",
            "lk.generation_id",
            "lk.job_id",
            "lk.llm_metrics",
            "lk.participant_id",
            "lk.realtime_model_metrics",
            "lk.room_sid",
            "lk.speech_id",
            "lk.stt.events",  # their times and lengths
            "lk.tts_metrics",
        )
    ),
    own_prefixes=("lk.", "gen_ai.", "langfuse."),
    watched_modules=("livekit.agents",),
    live_module="otelvoice._frameworks.livekit.live",
)
