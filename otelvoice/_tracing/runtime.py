"""What all turns in the process share: the tracer, the consent to record text, and open spans."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

from opentelemetry import trace

from otelvoice._support.losses import warn_once
from otelvoice._support.process import on_exit, on_fork
from otelvoice._support.version import VERSION

# Past either limit the oldest open turn or stage is taken to be forgotten, and is ended.
MAX_OPEN = 20_000
MAX_OPEN_NS = 3_600 * 10**9

# `configure` sets these.
record_text: bool | None = None
on_new_provider: Callable[[trace.TracerProvider], None] | None = None
quick_tracer: Callable[[trace.TracerProvider], Any] | None = None


class Open(Protocol):
    def _age(self) -> int: ...
    def _abandon(self) -> None: ...


open_spans: dict[Open, None] = {}  # oldest first
on_fork(open_spans.clear)  # the parent will end them

_tracer: tuple[trace.TracerProvider, trace.Tracer] | None = None


def tracer() -> trace.Tracer:
    """The tracer of the global provider, which the app may set at any time."""
    global _tracer
    provider = trace.get_tracer_provider()
    if _tracer is None or _tracer[0] is not provider:
        if isinstance(provider, trace.ProxyTracerProvider) and not sdk_is_disabled():
            warn_once(
                "no provider",
                "no spans are being exported: call otelvoice.configure() or set a tracer provider",
            )
        elif on_new_provider:
            on_new_provider(provider)
        _tracer = provider, provider.get_tracer("otelvoice", VERSION)
        _end_open_spans_at_exit()
    return (quick_tracer and quick_tracer(provider)) or _tracer[1]


def sdk_is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def may_record_text() -> bool:
    if record_text is not None:
        return record_text
    consent = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
    return consent.strip().lower() in ("true", "span_only", "span_and_event")


def end_forgotten_spans() -> None:
    while True:
        try:
            oldest = next(iter(open_spans))
        except (StopIteration, RuntimeError):  # none, or another thread came between
            return
        if len(open_spans) < MAX_OPEN and oldest._age() < MAX_OPEN_NS:
            return
        open_spans.pop(oldest, None)
        oldest._abandon()


def end_open_spans() -> None:
    for span in reversed(list(open_spans)):  # stages before their turns
        span._abandon()


@cache
def _end_open_spans_at_exit() -> None:
    # Registered after the provider's own exit hook, and so run before it.
    on_exit(end_open_spans, priority=1)
