"""The three ways in: `instrument()`, `otelvoice run` and `opentelemetry-instrument`."""

import os
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import ClassVar

from otelvoice._configure import session
from otelvoice._instrument.imports import when_imported
from otelvoice._support.losses import warn_once
from otelvoice._support.settings import settings

_BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")


def instrument(
    folder: str | os.PathLike[str] | None = None,
    *,
    service: str | None = None,
    transcripts: bool | None = None,
) -> None:
    """`configure`, and trace Pipecat and LiveKit here and in Python processes started from here."""
    session.configure(folder, service=service, transcripts=transcripts)
    os.environ.update(child_environment(os.environ, folder, service, transcripts))
    _instrument_frameworks()


def instrument_child() -> None:
    folder, service, transcripts = (
        os.environ.get(f"OTELVOICE_CHILD_{name}") or None for name in ("DIR", "SERVICE", "TEXT")
    )
    session.configure(folder, service=service, transcripts=transcripts and transcripts == "True")
    _instrument_frameworks()


def child_environment(
    inherited: Mapping[str, str],
    folder: str | os.PathLike[str] | None = None,
    service: str | None = None,
    transcripts: bool | None = None,
) -> dict[str, str]:
    """The variables that make a new Python process call `instrument_child`."""
    others = inherited.get("PYTHONPATH", "").split(os.pathsep)
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys([_BOOTSTRAP, *others]))),
        "OTELVOICE_CHILD_DIR": ""
        if folder is None
        else os.path.abspath(os.path.expanduser(folder)),
        "OTELVOICE_CHILD_SERVICE": service or "",
        "OTELVOICE_CHILD_TEXT": "" if transcripts is None else str(bool(transcripts)),
    }


def _instrument_frameworks() -> None:
    settings.frameworks_are_instrumented = True
    PipecatInstrumentor().instrument()
    LiveKitInstrumentor().instrument()


class _Instrumentor:
    """What `opentelemetry-instrument` asks of an instrumentor, without needing its package."""

    _watched: ClassVar[str]
    _patcher: ClassVar[str]
    _started: ClassVar[set[str]] = set()

    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()  # it does nothing until its framework is imported

    def instrument(self, **_: object) -> None:
        if self._watched not in self._started and not settings.sdk_is_disabled:
            self._started.add(self._watched)
            when_imported(self._watched, self._patch)

    def _patch(self, module: ModuleType) -> None:
        try:
            import_module(self._patcher).patch(module)
        except Exception as error:
            warn_once(self._watched, f"this version of {self._watched} is not traced: {error!r}")


class PipecatInstrumentor(_Instrumentor):
    _watched = "pipecat.pipeline.worker"
    _patcher = "otelvoice._instrument.pipecat_observer"


class LiveKitInstrumentor(_Instrumentor):
    _watched = "livekit.agents"
    _patcher = "otelvoice._instrument.livekit_hooks"
