"""The three ways in: `instrument()`, `otelvoice run` and `opentelemetry-instrument`."""

import os
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar

from otelvoice._configure import session
from otelvoice._frameworks import FRAMEWORKS
from otelvoice._frameworks.framework import Framework
from otelvoice._support.losses import warn_once
from otelvoice._support.settings import settings

if TYPE_CHECKING:
    from otelvoice._live.patching import Patches

RECORDINGS_VARIABLE = "OTELVOICE_RECORDINGS_DIR"
RECORDINGS = "recordings"  # the name of that folder, inside the output folder

_BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")

_patches: dict[str, "Patches"] = {}  # of each framework that is being traced


def instrument(
    folder: str | os.PathLike[str] | None = None,
    *,
    service: str | None = None,
    transcripts: bool | None = None,
    record: bool = False,
) -> None:
    """`configure`, and trace Pipecat and LiveKit here and in Python processes started from here.

    With `record`, each call's audio is kept in `recordings/` inside `folder`.
    """
    session.configure(folder, service=service, transcripts=transcripts)
    os.environ.update(child_environment(os.environ, folder, service, transcripts))
    if record and (output := folder or os.environ.get(session.RUN_FOLDER_VARIABLE)):
        os.environ[RECORDINGS_VARIABLE] = os.path.join(_absolute(output), RECORDINGS)
    elif record:
        warn_once(
            "record", 'no call is recorded: record=True needs a folder, as in instrument("run")'
        )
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
        "OTELVOICE_CHILD_DIR": "" if folder is None else _absolute(folder),
        "OTELVOICE_CHILD_SERVICE": service or "",
        "OTELVOICE_CHILD_TEXT": "" if transcripts is None else str(bool(transcripts)),
    }


def _absolute(folder: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(folder))


def _instrument_frameworks() -> None:
    settings.frameworks_are_instrumented = True
    recordings = os.environ.get(RECORDINGS_VARIABLE)
    settings.recordings_folder = Path(recordings) if recordings else None
    Instrumentor().instrument()


class Instrumentor:
    """What `opentelemetry-instrument` asks of an instrumentor, without needing its package."""

    _only: ClassVar[str | None] = None

    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()  # it does nothing until a framework is imported

    def instrument(self, **_: object) -> None:
        if settings.sdk_is_disabled:
            return
        import wrapt  # only instrumenting needs it

        from otelvoice._live.patching import Patches

        for name, framework in self._frameworks().items():
            if name not in _patches:
                _patches[name] = Patches()
                # The frameworks take seconds to load, and an app uses one, so none is loaded here.
                for module in framework.watched_modules:
                    wrapt.register_post_import_hook(partial(_patch, framework), module)

    def uninstrument(self, **_: object) -> None:
        """Calls that start from now on are not traced."""
        for name in self._frameworks().keys() & _patches.keys():
            _patches.pop(name).undo()

    def _frameworks(self) -> dict[str, Framework]:
        named = {framework.dialect.name: framework for framework in FRAMEWORKS}
        return {name: each for name, each in named.items() if self._only in (None, name)}


def _patch(framework: Framework, module: ModuleType) -> None:
    name = framework.dialect.name
    try:
        if name in _patches:
            import_module(framework.live_module).patch(module, _patches[name])
    except Exception as error:
        warn_once(name, f"this version of {name} is not traced: {error!r}")


class PipecatInstrumentor(Instrumentor):
    _only = "pipecat"


class LiveKitInstrumentor(Instrumentor):
    _only = "livekit"


class OtherFrameworksInstrumentor(Instrumentor):
    """Covers the frameworks with no entry point of their own. Those two can be disabled by name."""

    def _frameworks(self) -> dict[str, Framework]:
        named = super()._frameworks()
        return {name: each for name, each in named.items() if name not in ("pipecat", "livekit")}
