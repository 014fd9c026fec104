"""What to change, and what it would buy. docs/guides/advice.md gives every rule."""

from otelvoice.analysis._results.advice.causes import hidden_causes
from otelvoice.analysis._results.advice.evidence import Evidence
from otelvoice.analysis._results.advice.finding import Advice
from otelvoice.analysis._results.advice.slow_work import slow_work
from otelvoice.analysis._results.advice.turn_taking import turn_taking
from otelvoice.analysis._turns.table import TurnTable

__all__ = ["Advice", "advise"]

_MOST_CHANGES = 3


def advise(turns: TurnTable, *, is_over_budget: bool = False) -> list[Advice]:
    """Largest gain first. Each gain is that of its change alone."""
    if not turns.timed:
        return []
    evidence = Evidence(turns.timed)
    # A cause comes before the work that it slowed, so that the work is not blamed as well.
    findings = [
        *hidden_causes(evidence),
        *turn_taking(evidence),
        *slow_work(evidence, is_over_budget),
    ]
    best: dict[tuple[str, str], Advice] = {}
    for finding in sorted(findings, key=lambda each: -each.mean_gain_ms):
        if finding.is_worth_saying:
            best.setdefault((finding.stage, finding.setting), finding.as_advice())
    return list(best.values())[:_MOST_CHANGES]
