"""The last minute's turns against the earlier ones, among which a change would hide for long."""

import math
from contextlib import suppress

from otelvoice._support.errors import UserError
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.compare import compare
from otelvoice.analysis._results.verdict import judge
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.layout import Cell
from otelvoice.analysis._views.wording import figure, name_and_key, name_of, series

_LATEST_MS, _FEWEST_LATEST = 60_000, 10
_TURNS_COMPARED = 200  # on each side, about: the page is made again every few seconds


def latest_turns(turns: TurnTable, budget: Budget | None) -> Cell | None:
    times = turns["time"]
    in_a_minute = int((times > times.max(initial=0) - _LATEST_MS).sum())
    count = min(max(in_a_minute, _FEWEST_LATEST), len(turns) // 2)
    if count < 2:
        return None
    before, now = turns.take(slice(-count)), turns.take(slice(-count, None))
    waits, over = now.sample("wait_ms"), _over_budget(now, budget)
    p95 = figure(waits.percentile(95), waits.estimated)
    text = f"In the latest {counted(count, 'answered turn')}, the wait is {p95} ms at p95."
    if over:
        text += f" They break the limit on {series(map(name_of, over))}."
    rise = _rise(before, now, is_over_budget=bool(over))
    return (text + rise, "bad" if over else "warn") if over or rise else text


def _over_budget(turns: TurnTable, budget: Budget | None) -> list[str]:
    with suppress(UserError):  # these few turns may lack something that the budget limits
        limits = judge(turns, budget).limits if budget else []
        return list(dict.fromkeys(limit.metric for limit in limits if limit.outcome == "over"))
    return []


def _rise(before: TurnTable, now: TurnTable, *, is_over_budget: bool) -> str:
    """Names the stage that rose most. Short of proof, only a broken budget is reason to."""
    with suppress(UserError):  # the two sides may have no total in common
        result = compare(_some_calls(before), _some_calls(now))
        is_sure = result.verdict == "slower"
        if (stage := result.largest_rise) and (is_sure or is_over_budget):
            median = result.metrics[stage]["p50"]
            was, has_become = milliseconds(median.a), milliseconds(median.b)
            doubt = "" if is_sure else ", though these calls cannot rule out chance"
            return (
                f" The median of {name_and_key(stage)} rose from {was} to {has_become} ms{doubt}."
            )
    return ""


def _some_calls(turns: TurnTable) -> TurnTable:
    """Whole calls, as the comparison counts each call as one piece of evidence."""
    return turns.take(turns.calls % math.ceil(len(turns) / _TURNS_COMPARED) == 0)
