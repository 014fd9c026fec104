"""A turn's metrics, for the app and the server alike. See docs/production/metrics.md."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntFlag

from otelvoice._model.record import Record
from otelvoice._model.turn import TurnFacts

MOST_LABEL_SETS = 50
_LONGEST_VALUE = 64
_CACHE_PATHS = ("generated", "text_hit", "audio_hit")
_FALLBACKS = ("voice", "text")

# Close together around one second, where an agent starts to feel broken.
_WAITS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.2, 1.5, 1.75, 2, 2.5, 3, 4, 6, 10, 30)
_STEPS = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.5, 2, 3, 5, 10)
_FACTORS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2, 5)


@dataclass(frozen=True, eq=False)
class Instrument:
    name: str
    description: str
    buckets: tuple[float, ...] = ()  # a counter has none
    label: str | None = None  # besides service and language
    unit: str = "s"


WAIT = Instrument("voice.wait", "From speech end to the answer", _WAITS, "total")
STAGE = Instrument("voice.stage.duration", "Each stage of the wait", _STEPS, "stage")
ASR_PARTIAL = Instrument("voice.asr.partial.duration", "From audio to its partial text", _STEPS)
LLM_FIRST = Instrument("voice.llm.first_token", "From the request to its first token", _STEPS)
LLM_RESPONSE = Instrument("voice.llm.response.duration", "The LLM's full response", _WAITS)
TTS_FIRST = Instrument("voice.tts.first_audio", "From text to its first audio", _STEPS)
TTS_PACE = Instrument("voice.tts.real_time_factor", "Synthesis over audio time", _FACTORS, unit="")
BARGE_IN = Instrument("voice.barge_in.duration", "From an interruption to silence", _STEPS)
TURNS = Instrument("voice.turns", "Turns, by how they ended", label="status", unit="")
FAILURES = Instrument("voice.failures", "Turns in which something failed", unit="")
CUT_OFFS = Instrument("voice.cut_offs", "Replies that cut the caller off", unit="")
CACHE = Instrument("voice.cache.replies", "Replies, by cache path", label="path", unit="")
FALLBACKS = Instrument("voice.tts.fallbacks", "Replies that fell back", label="to", unit="")

Observation = tuple[Instrument, str | None, float]  # with the value of its label


class Counted(IntFlag):
    """A turn counts once. A later revision can add only its barge-in, and that it cut in."""

    NOT_YET = 0
    TURN = 1
    BARGE_IN = 2
    CUT_OFF = 4

    @staticmethod
    def after(record: Record) -> "Counted":
        barge_in = Counted.BARGE_IN * (record.barge_in_ms is not None)
        return Counted(Counted.TURN | barge_in | Counted.CUT_OFF * bool(record.cut_off))


class MetricLabels:
    """The pairs of service and language. Past a limit, new ones are all `other`."""

    def __init__(self) -> None:
        self._known: set[tuple[str, str]] = set()

    def of(self, record: Record) -> tuple[str, str]:
        label = record.attributes.get
        service, language = str(label("service", "unknown")), str(label("language", "unknown"))
        pair = service[:_LONGEST_VALUE], language[:_LONGEST_VALUE]
        if len(self._known) < MOST_LABEL_SETS:
            self._known.add(pair)
        return pair if pair in self._known else ("other", "other")


def observations(record: Record, turn: TurnFacts, counted: Counted) -> Iterator[Observation]:
    if not counted & Counted.BARGE_IN and record.barge_in_ms is not None:
        yield BARGE_IN, None, record.barge_in_ms / 1000
    if not counted & Counted.CUT_OFF and record.cut_off is not None:
        yield CUT_OFFS, None, int(record.cut_off)  # a 0 tells "none" from "not measured"
    if counted:
        return
    yield TURNS, record.status, 1
    yield FAILURES, None, int(record.what_failed is not None)
    if (path := record.attributes.get("cache")) in _CACHE_PATHS:
        yield CACHE, path, 1
    if (fallback := record.attributes.get("fallback")) in _FALLBACKS:
        yield FALLBACKS, fallback, 1
    if record.status == "answered":
        yield from ((what, name, ms / 1000) for what, name, ms in _times(record) if ms is not None)
    for work in turn.work:
        if work.kind == "asr.partial" and work.finished is not None:
            yield ASR_PARTIAL, None, max(work.finished - work.start, 0) / 1e9
        if work.real_time_factor is not None and work.finished is not None:
            yield TTS_PACE, None, work.real_time_factor


def _times(record: Record) -> list[tuple[Instrument, str | None, float | None]]:
    first, done, ttft = record.llm_first_ms, record.llm_done_ms, record.llm_ttft_ms
    response = None if first is None or done is None or ttft is None else ttft + done - first
    return [
        (WAIT, "wait", record.wait_ms),
        (WAIT, "e2e", record.e2e_ms and max(record.e2e_ms, 0)),  # audio may be ready beforehand
        (WAIT, "heard", record.heard_ms),
        (WAIT, "perceived", record.perceived_ms and max(record.perceived_ms, 0)),
        *((STAGE, stage, ms) for stage, ms in record.stages.items()),
        (LLM_FIRST, None, ttft),
        (LLM_RESPONSE, None, response),
        (TTS_FIRST, None, record.tts_ttfa_ms),
    ]
