"""Pipecat. docs/start/pipecat.md says where each instant comes from."""

from otelvoice._assembly.calls import CallDialect
from otelvoice._frameworks.framework import Framework
from otelvoice._frameworks.pipecat import attributes, spans

PIPECAT = Framework(
    dialect=CallDialect(
        "pipecat", "conversation", ("turn",), attributes.owns, attributes.readings, spans.turns_of
    ),
    span_names=attributes.SPAN_NAMES,
    scope="pipecat",
    harmless_text=frozenset(("voice_id", "service.operation", "response.status")),
    own_prefixes=("",),
    watched_modules=("pipecat.pipeline.worker", "pipecat.pipeline.task"),
    live_module="otelvoice._frameworks.pipecat.live",
)
