"""Many recorded calls at once, each beside its own spans if there are any."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings.alignment import align
from otelvoice.analysis._recordings.call import read_call
from otelvoice.analysis._recordings.findings import Findings, findings_of
from otelvoice.analysis._recordings.options import RecordingOptions, calls_among
from otelvoice.analysis._turns.statistics import Sample
from otelvoice.analysis._turns.table import Turn


@dataclass(frozen=True)
class Fault:
    recording: str
    why: str


@dataclass(frozen=True)
class FolderFindings:
    calls: list[Findings]
    unusable: list[Fault]
    unmatched: list[Fault]  # these are among `calls`, with no `trace`
    heard_p50_ms: float | None
    heard_p95_ms: float | None
    unseen_p50_ms: float | None
    unseen_p95_ms: float | None
    estimated: bool


def read_folder(
    folder: Path,
    files: Sequence[Path],
    options: RecordingOptions,
    turns: Sequence[Turn] | None,
    warn: Callable[[str], None],
) -> FolderFindings:
    """A recording that cannot be used or matched costs only itself, unless none can be."""
    by_call = defaultdict(list)
    for turn in turns or ():
        by_call[turn[0].conversation_id].append(turn)
    calls, unusable, unmatched = [], [], []
    for name, paths in calls_among(files, folder):
        try:
            call = read_call(paths, options.for_files(paths), warn, name)
        except UserError as error:
            unusable.append(Fault(name, str(error)))
            continue
        try:
            own = by_call.get(call.about.conversation_id if call.about else name)
            alignment = align(call, own or turns) if turns else None
        except UserError as error:
            alignment = None
            unmatched.append(Fault(name, str(error)))
        calls.append(findings_of(call, alignment))
    if not calls:
        raise UserError(f"no recording in {folder} can be used: {unusable[0].why}")
    if len(unmatched) == len(calls):
        first = unmatched[0]
        raise UserError(
            f"no recording in {folder} matches the spans. In {first.recording}, {first.why}"
        )
    every = [turn for call in calls for turn in call.turns]
    heard = Sample([turn.heard_ms for turn in every if turn.heard_ms is not None])
    unseen = Sample([turn.unseen_ms for turn in every if turn.unseen_ms is not None])
    (heard_p50, heard_p95), (unseen_p50, unseen_p95) = (
        s.percentiles((50, 95)) for s in (heard, unseen)
    )
    estimated = any(turn.inferred for turn in every)
    return FolderFindings(
        calls, unusable, unmatched, heard_p50, heard_p95, unseen_p50, unseen_p95, estimated
    )
