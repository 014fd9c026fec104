"""The agent's own spans, which `otelvoice call` keeps beside the joined records."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice.analysis._sources.folders import AGENT_FOLDER, CALLER_SUMMARY
from otelvoice.analysis._sources.input_file import Warn
from otelvoice.analysis._sources.loader import read_exported
from otelvoice.analysis._turns.table import Turn
from otelvoice.analysis._turns.tallies import AGREEMENT_MS


def with_agents_spans(
    turns: Sequence[Turn],
    traces: Iterable[str | os.PathLike[str]],
    warn: Warn,
    on_other_span: Callable[[Span], None],
) -> list[Turn]:
    """Each record stays as it is. It gets the spans' facts if they tell of the same wait."""
    inside = {
        (record.trace_id, record.span_id, record.position): (record, facts)
        for folder in traces
        if os.path.isfile(Path(folder, CALLER_SUMMARY))
        for record, facts in read_exported(Path(folder, AGENT_FOLDER), warn, on_other_span)
    }
    found = []
    for record, facts in turns:
        agents = inside.get((record.trace_id, record.span_id, record.position))
        found.append((record, agents[1] if agents and _agree(record, agents[0]) else facts))
    return found


def _agree(joined: Record, agents: Record) -> bool:
    seen = (joined.wait_ms or 0) - (joined.transport_ms or 0)
    return joined.status == agents.status and abs(seen - (agents.wait_ms or 0)) <= AGREEMENT_MS
