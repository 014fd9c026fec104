"""What a run found, besides the waits. The output folder's caller.json holds this as it is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otelvoice._caller.call import CallResult
from otelvoice._caller.join import Join
from otelvoice._model.record import Record


@dataclass(frozen=True)
class Tally:
    count: int
    out_of: int


@dataclass(frozen=True)
class Summary:
    protocol: str
    calls: int
    failures: dict[str, int]  # how many calls failed for each reason
    agent_made_sound: bool
    cut_off: Tally  # of the utterances with a pause
    talked_on: Tally  # of the interruptions
    stopped_for_cough: Tally
    late_p99_ms: float | None  # how late the caller sent its frames
    late_max_ms: float | None
    join: Join | None


def summarise(protocol: str, calls: Sequence[CallResult], join: Join | None) -> Summary:
    records = [record for call in calls for record in call.records]
    return Summary(
        protocol,
        len(calls),
        dict(Counter(call.failure for call in calls if call.failure)),
        any(call.agent_made_sound for call in calls),
        _tally(records, "cut_off_in_pause"),
        _tally(records, "talked_on"),
        _tally(records, "stopped_for_cough"),
        lateness_ms(calls, 99),
        lateness_ms(calls, 100),
        join,
    )


def lateness_ms(calls: Sequence[CallResult], percent: float) -> float | None:
    late = np.concatenate([np.zeros(0), *(call.late_ms for call in calls)])
    if not len(late):
        return None
    return round(float(np.percentile(late, percent, method="inverted_cdf")), 3)


def _tally(records: list[Record], label: str) -> Tally:
    outcomes = [record.attributes[label] for record in records if label in record.attributes]
    return Tally(sum(outcomes), len(outcomes))
