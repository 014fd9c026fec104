"""LiveKit's own spans tell of its turns. This sees that they reach us, and listens to each call."""

from collections.abc import Awaitable, Callable
from functools import partial
from types import ModuleType
from typing import Any

import wrapt
from livekit.agents import StopResponse
from livekit.agents.telemetry import tracer
from opentelemetry import trace

from otelvoice._frameworks.livekit.session_listener import SessionListener
from otelvoice._live.patching import Patches, release_of
from otelvoice._support.losses import warn_once
from otelvoice._support.settings import settings

_OLDEST_RELEASE = (1, 6)


def patch(agents: ModuleType, patches: Patches) -> None:
    release = release_of(agents.__version__)
    if release < _OLDEST_RELEASE:
        warn_once(
            "livekit", "LiveKit Agents before 1.6 is not supported, so figures may be missing"
        )
    # An app may give LiveKit a provider that is not the global one.
    patches.wrap(tracer, "set_provider", _set_provider)
    if provider := getattr(tracer, "_tracer_provider", None):
        _export_from(provider)
    else:
        warn_once(
            "_tracer_provider",
            "with this version of LiveKit, call instrument() before set_tracer_provider()",
        )
    patches.wrap(agents.AgentSession, "start", partial(_start_and_listen, patches))
    if release < (1, 8):
        patches.wrap(agents.Agent, "__init__", _trace_the_hook)


def _set_provider(set_provider: Callable[..., None], _: Any, args: Any, kwargs: Any) -> None:
    set_provider(*args, **kwargs)
    _export_from([*args, *kwargs.values()][0])


def _export_from(provider: trace.TracerProvider) -> None:
    if settings.export_from and not isinstance(provider, trace.ProxyTracerProvider):
        settings.export_from(provider)


async def _start_and_listen(
    patches: Patches, start: Callable[..., Awaitable[Any]], session: Any, args: Any, kwargs: Any
) -> Any:
    listener = SessionListener.of(session, patches)
    try:
        return await start(*args, **kwargs)
    except BaseException:
        listener.close()
        raise
    finally:
        listener.session_started()


def _trace_the_hook(initialise: Callable[..., None], agent: Any, args: Any, kwargs: Any) -> None:
    """Apps retrieve in `on_user_turn_completed`, and only from 1.8 does it have a span."""
    initialise(*args, **kwargs)
    agent.on_user_turn_completed = wrapt.FunctionWrapper(agent.on_user_turn_completed, _in_a_span)


async def _in_a_span(hook: Callable[..., Awaitable[Any]], _: Any, args: Any, kwargs: Any) -> Any:
    with tracer.start_as_current_span(
        "on_user_turn_completed", record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            return await hook(*args, **kwargs)
        except StopResponse:  # how an app declines to answer
            span.add_event("stop_response")
            raise
