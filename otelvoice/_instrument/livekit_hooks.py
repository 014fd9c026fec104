"""LiveKit's own spans hold every instant. This only sees to it that they are made, and reach us."""

from collections.abc import Awaitable, Callable
from functools import wraps
from types import ModuleType
from typing import Any

from livekit.agents.telemetry import tracer
from opentelemetry import trace

from otelvoice._support.settings import settings


def patch(agents: ModuleType) -> None:
    _follow_its_provider()
    if tuple(map(int, agents.__version__.split(".")[:2])) < (1, 8):
        _trace_the_end_of_turn_hook(agents.Agent)


def _follow_its_provider() -> None:
    """An app may give LiveKit a provider that is not the global one."""
    set_provider = tracer.set_provider

    @wraps(set_provider)
    def set_and_join(provider: trace.TracerProvider) -> None:
        set_provider(provider)
        _join(provider)

    tracer.set_provider = set_and_join
    _join(tracer._tracer_provider)


def _join(provider: trace.TracerProvider) -> None:
    if settings.export_from and not isinstance(provider, trace.ProxyTracerProvider):
        settings.export_from(provider)


def _trace_the_end_of_turn_hook(agent_class: Any) -> None:
    """Apps retrieve there, and only from 1.8 does it have a span."""
    initialise = agent_class.__init__

    @wraps(initialise)
    def initialise_and_trace(agent: Any, *args: Any, **kwargs: Any) -> None:
        initialise(agent, *args, **kwargs)
        agent.on_user_turn_completed = _traced(agent.on_user_turn_completed)

    agent_class.__init__ = initialise_and_trace


def _traced(hook: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    @wraps(hook)
    async def traced(*args: Any, **kwargs: Any) -> Any:
        # An exception is how an app declines to answer, so it is not recorded as an error.
        with tracer.start_as_current_span(
            "on_user_turn_completed", record_exception=False, set_status_on_exception=False
        ):
            return await hook(*args, **kwargs)

    return traced
