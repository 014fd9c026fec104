"""From a platform's transcript, and any latencies of its own, to the records of one call."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from otelvoice._model.record import Record
from otelvoice._model.turn import NS_PER_MS, unanswered_status
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._sources.source import WholeCall
from otelvoice.analysis._sources.tables import durations
from otelvoice.analysis._sources.units import unix_unit
from otelvoice.analysis._turns.extents import Extent

_SAME_TURN_MS = 1_000  # between a platform's latency and the gap in its transcript
_HANGING_UP_MS = 5_000  # a call may go on for so long after a goodbye that needs no answer
_LONGEST_LABEL = 200


@dataclass
class Latency:
    """A platform's own figures for one answer. The wait is None where it gave none."""

    wait_ms: float | None
    extent: Extent
    parts: durations.Parts = field(default_factory=dict)
    played: bool = False


@dataclass
class Utterance:
    by_user: bool
    text: Any
    start: float | None  # in ms, on any one clock
    end: float | None = None
    latency: Latency | None = None
    labels: dict[str, Any] = field(default_factory=dict)


@dataclass
class HostedCall:
    platform: str
    id: Any
    labels: Mapping[str, Any]
    start_unix_ms: float | None = None
    end_unix_ms: float | None = None

    def whole(self, said: Sequence[Utterance], latencies: Sequence[Latency] = ()) -> WholeCall:
        """`latencies` are in the order of the answers, but do not say which is whose."""
        records = list(self._turns(said))
        if latencies:
            records = self._with_latencies(records, latencies)
        # With no id, a call is known by its content, so a copy still counts once.
        content = self.id or [(record.text, record.wait_ms) for record in records]
        key = hashlib.sha256(encode_json([self.platform, content])).hexdigest()
        call = str(self.id or key[:12])
        labels = {"source": self.platform} | {
            name: value
            for name, value in self.labels.items()
            if isinstance(value, int | str) and 0 < len(str(value)) <= _LONGEST_LABEL
        }
        for position, record in enumerate(records):
            record.id, record.conversation_id = f"{call}#{position + 1}", call
            record.trace_id, record.span_id, record.position = key[:32], key[32:48], position
            record.attributes = labels | record.attributes
            if record.time is None and self.start_unix_ms:
                record.start_unix_ms = self.start_unix_ms
                record.inferred.append("start_unix_ms")
        has_own_figures = bool(latencies) or any(each.latency for each in said)
        return WholeCall(key, has_own_figures, records)

    def _turns(self, said: Sequence[Utterance]) -> Iterator[Record]:
        waiting: Utterance | None = None
        for number, each in enumerate(said):
            if each.by_user:
                if waiting and (record := _unanswered(waiting, each.start)):
                    yield record
                elif waiting and isinstance(waiting.text, str) and isinstance(each.text, str):
                    each.text = f"{waiting.text} {each.text}"
                waiting = each
            elif waiting:
                yield _answered(waiting, each)
                waiting = None
            elif number == 0:
                record = Record(status="unprompted", reply=_text(each.text))
                record.start_unix_ms = _if_unix(each.start)
                yield record
        end = self.end_unix_ms
        if waiting and waiting.end and end and end - waiting.end > _HANGING_UP_MS:
            yield from filter(None, [_if_unix(waiting.end) and _unanswered(waiting, end)])

    def _with_latencies(self, records: list[Record], latencies: Sequence[Latency]) -> list[Record]:
        """A latency gets its turn's time and words only if the two lists plainly run in step."""
        answers = [record for record in records if record.wait_ms]
        in_step = len(answers) == len(latencies) and all(
            abs((record.wait_ms or 0) - (latency.wait_ms or 0)) < _SAME_TURN_MS
            for record, latency in zip(answers, latencies, strict=True)
        )
        found = [record for record in records if record.status in ("unprompted", "no_reply")]
        for place, latency in enumerate(latencies):
            record = Record()
            if in_step:
                turn = answers[place]
                record.text, record.reply = turn.text, turn.reply
                record.start_unix_ms = turn.start_unix_ms
            found.append(_with_latency(record, latency))
        return sorted(found, key=lambda record: record.time or 0) if in_step else found


def _answered(asked: Utterance, answer: Utterance) -> Record:
    record = _record_of(asked)
    record.reply, record.attributes = _text(answer.text), answer.labels
    record.start_unix_ms = record.start_unix_ms or _if_unix(answer.start)
    if answer.latency:
        return _with_latency(record, answer.latency)
    if asked.end is None or answer.start is None:
        return durations.incomplete(record, "no time is given for the answer")
    if answer.start <= asked.end:  # the agent began before the caller had finished
        record.status = "superseded"
        return record
    return durations.answered(record, answer.start - asked.end, {}, Extent.TRANSCRIPT, played=True)


def _with_latency(record: Record, latency: Latency) -> Record:
    if not latency.wait_ms or latency.wait_ms < 0:
        return durations.incomplete(record, "no time is given for the answer")
    extent, played = latency.extent, latency.played
    return durations.answered(record, latency.wait_ms, latency.parts, extent, played=played)


def _unanswered(asked: Utterance, gave_up: float | None) -> Record | None:
    """None if the caller only paused."""
    if asked.end is None or gave_up is None or not 0 < gave_up - asked.end < 1e12:
        return None
    if unanswered_status(round((gave_up - asked.end) * NS_PER_MS)) != "no_reply":
        return None
    record = _record_of(asked)
    record.status, record.waited_ms = "no_reply", round(gave_up - asked.end, 3)
    record.inferred = ["waited_ms"]
    return record


def _record_of(asked: Utterance) -> Record:
    ended = _if_unix(asked.end)
    began = ended or _if_unix(asked.start)
    return Record(text=_text(asked.text), start_unix_ms=began, speech_end_unix_ms=ended)


def _if_unix(ms: float | None) -> float | None:
    return round(ms, 3) if ms and unix_unit(ms) == "ms" else None


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def own_labels(value: Any) -> dict[str, Any]:
    """The keys that the platform's user put on the call."""
    return dict(value) if isinstance(value, dict) else {}
