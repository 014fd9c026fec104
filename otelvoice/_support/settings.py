"""The settings that all tracing in the process shares."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Settings:
    # As given to `configure`. None leaves the choice to the environment.
    transcripts: bool | None = None
    # Set by `configure`. Call it with a tracer provider to export that provider's spans too.
    export_from: Callable[[Any], None] | None = None
    # Set by `configure`: the provider, if any, whose turns get their totals on the export threads.
    adds_totals_later: object = None
    # Set by `instrument`. A framework's spans then exist because of us, so we remove their text.
    frameworks_are_instrumented: bool = False
    # Set by `instrument`, if calls are to be recorded.
    recordings_folder: Path | None = None
    # Set by the tests, so that a bug in tracing fails them and is not only logged.
    raise_faults: bool = False

    @property
    def sdk_is_disabled(self) -> bool:
        return _variable("OTEL_SDK_DISABLED") == "true"

    @property
    def may_record_text(self) -> bool:
        if self.transcripts is not None:
            return self.transcripts
        consent = _variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        return consent in ("true", "span_only", "span_and_event")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


settings = Settings()
