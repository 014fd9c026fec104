"""A budget's verdict, in words."""

from typing import NamedTuple

from otelvoice._model.coverage import RATE_OUT_OF
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.report import Report
from otelvoice.analysis._results.verdict import Check, LimitVerdict, Outcome, RateVerdict, Verdict
from otelvoice.analysis._views.advice import changes_to_make
from otelvoice.analysis._views.layout import Cell, Table, Tone, View
from otelvoice.analysis._views.summary import basis, where_the_time_goes
from otelvoice.analysis._views.wording import figure, name_and_key, name_of, series

_TONES: dict[Outcome, Tone] = {"within": "good", "over": "bad", "unclear": "warn", "skipped": "dim"}
_RESULTS = {"within": "ok", "over": "OVER", "unclear": "too few turns", "skipped": "skipped"}
_NAMED_IN_HEADLINE = 2


class CheckInWords(NamedTuple):
    key: str
    at: str
    turns: int
    measured: str
    limit: str
    result: str

    @property
    def name(self) -> str:
        return name_of(self.key)


def check_view(report: Report) -> View:
    assert report.budget
    cause = [where_the_time_goes(report)] if report.overrun else []
    return [
        [budget_headline(report.budget), *cause],
        budget_table(report),
        basis(report),
        changes_to_make(report) if report.budget.exceeds_a_limit else [],
    ]


def budget_headline(verdict: Verdict) -> Cell:
    estimated = " (this rests on estimates)" * any(limit.estimated for limit in verdict.limits)
    if verdict.outcome == "within":
        text = f"Within budget{estimated}."
    elif verdict.outcome == "unclear":
        sure = f"{100 * (verdict.confidence or 0):g}% confidence"
        text = f"Too few turns to tell with {sure} whether the budget is met{estimated}."
    else:
        over = [describe_check(check).key for check in verdict.checks if check.outcome == "over"]
        names = list(map(name_and_key, dict.fromkeys(over)))
        if len(names) > _NAMED_IN_HEADLINE:
            names[_NAMED_IN_HEADLINE:] = ["more"]
        text = f"Over budget on {counted(len(over), 'limit')}{estimated}: {series(names)}."
    return text, _TONES[verdict.outcome]


def budget_table(report: Report) -> Table:
    assert report.budget
    return verdict_table(report.budget, report.turns["answered"])


def verdict_table(verdict: Verdict, answered: int) -> Table:
    rows: list[list[Cell]] = []
    for check in verdict.checks:
        is_zero = isinstance(check, RateVerdict) and not check.count and check.status in RATE_OUT_OF
        if is_zero and verdict.limits:
            continue  # every budget has these rates, so a rate of 0 is no news
        said = describe_check(check)
        is_partial = isinstance(check, LimitVerdict) and check.n < answered
        name = f"{said.name} ({counted(said.turns, 'turn')})" if is_partial else said.name
        rows.append(
            [name, said.at, said.measured, said.limit, (said.result, _TONES[check.outcome])]
        )
    return Table(["Budget", "", "measured", "limit", ""], rows, "<<>><")


def describe_check(check: Check) -> CheckInWords:
    result = _RESULTS[check.outcome]
    if isinstance(check, RateVerdict):
        measured = f"{check.count / check.out_of:.1%}" if check.out_of else "no data"
        limit = f"{check.limit:.1%}"
        return CheckInWords(check.status, "rate", check.out_of, measured, limit, result)
    if isinstance(check, LimitVerdict):
        if check.outcome == "over":  # rounded up, so that an overrun never reads as 0
            result += f" by {milliseconds(max(check.over_ms, 0.1))} ms"
        percent, turns, limit_ms = check.percentile, check.n, check.limit_ms
        measured = f"{figure(check.measured_ms, check.estimated)} ms"
    else:
        percent, turns, limit_ms, measured = check.percent, 0, check.ms, "no data"
    at = "max" if percent == 100 else f"p{percent:g}"
    return CheckInWords(check.metric, at, turns, measured, f"{milliseconds(limit_ms)} ms", result)
