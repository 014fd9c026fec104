"""Holds turns against a budget."""

from dataclasses import dataclass
from typing import Literal

from otelvoice._model.coverage import RATE_OUT_OF
from otelvoice._model.record import METRICS, PATH, STATUSES, Status
from otelvoice._support.errors import UserError
from otelvoice.analysis._results.budget import Budget, Limit
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.plausibility import SHORTEST_MS, doubt_about

Outcome = Literal["within", "over", "unclear", "skipped"]
_OUTCOMES: dict[bool | None, Outcome] = {True: "within", False: "over", None: "unclear"}


@dataclass(frozen=True)
class LimitVerdict:
    metric: str
    percentile: float
    limit_ms: float
    measured_ms: float
    over_ms: float  # 0 when within
    n: int
    estimated: int  # how many of the `n` values are estimates
    within: bool | None  # None: too few turns to tell at the confidence asked for

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES[self.within]


@dataclass(frozen=True)
class RateVerdict:
    status: str
    limit: float
    count: int
    out_of: int
    over: bool

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES[not self.over]


@dataclass(frozen=True)
class SkippedLimit(Limit):
    """A preset's limit on work that the app does not do."""

    @property
    def outcome(self) -> Outcome:
        return "skipped"


Check = LimitVerdict | RateVerdict | SkippedLimit


@dataclass(frozen=True)
class Verdict:
    within: bool | None
    limits: list[LimitVerdict]
    rates: list[RateVerdict]
    skipped: list[SkippedLimit]
    confidence: float | None

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES[self.within]

    @property
    def exceeds_a_limit(self) -> bool:
        """In ms. A rate has no cure among the stages."""
        return any(limit.within is False for limit in self.limits)

    @property
    def checks(self) -> list[Check]:
        return [*self.limits, *self.rates, *self.skipped]


def judge(turns: Measures, budget: Budget, confidence: float | None = None) -> Verdict:
    """Raises `UserError` for a limit on something that no turn measured."""
    if confidence is not None and not 0.5 < confidence < 1:
        raise UserError(
            f"the confidence must lie between 0.5 and 1, as 0.95 does, not {confidence:g}"
        )
    skipped = [
        limit
        for limit in budget.limits
        if budget.is_preset and limit.metric != "wait_ms" and not turns.sample(limit.metric)
    ]
    counts = turns.counts()
    rates = [_judge_rate(budget, status, counts) for status in RATE_OUT_OF]
    median = turns.sample("wait_ms").percentile(50)
    if median is not None and median < SHORTEST_MS:  # it would meet any budget
        raise UserError(f"the budget cannot be checked, as {doubt_about(median)}")
    if counts["answered"]:
        rates += _judge_cut_offs(turns, budget)
        limits = [
            _judge_limit(turns, limit, confidence)
            for limit in budget.limits
            if limit not in skipped
        ]
    elif counts["no_reply"] and rates[0].over:
        limits = []
    else:
        found = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
        why = "no answered turn could be timed" if counts["incomplete"] else "no turn was answered"
        raise UserError(f"{why} ({found}), so the budget cannot be checked")
    outcomes = [limit.within for limit in limits] + [not rate.over for rate in rates]
    within = False if False in outcomes else None if None in outcomes else True
    return Verdict(within, limits, rates, [SkippedLimit(**vars(s)) for s in skipped], confidence)


def _judge_rate(budget: Budget, status: Status, counts: dict[str, int]) -> RateVerdict:
    count, out_of = counts[status], sum(counts[other] for other in RATE_OUT_OF[status])
    limit = budget.rates[f"max_{status}_rate"]
    return RateVerdict(status, limit, count, out_of, over=out_of > 0 and count / out_of > limit)


def _judge_cut_offs(turns: Measures, budget: Budget) -> list[RateVerdict]:
    if (limit := budget.rates.get("max_cut_off_rate")) is None:
        return []
    if (found := turns.cut_offs()) is None:
        raise UserError(
            "the budget sets max_cut_off_rate, but these turns do not say when the caller spoke "
            "again. Trace them with `otelvoice run`, or mark `barge_in`"
        )
    over = found.count / found.out_of > limit
    return [RateVerdict("cut_off", limit, found.count, found.out_of, over)]


def _judge_limit(turns: Measures, limit: Limit, confidence: float | None) -> LimitVerdict:
    sample = turns.sample(limit.metric)
    measured = sample.percentile(limit.percent)
    if measured is None:
        measured_ones = [metric for metric in METRICS if turns.sample(metric)]
        known = ", ".join(dict.fromkeys([*measured_ones, *turns.some_calls().path_kinds()]))
        raise UserError(
            f"the budget limits {limit.metric.removeprefix(PATH)}, which these turns never "
            f"measured. They have {known}"
        )
    over = max(round(measured - limit.ms, 3), 0.0)
    within: bool | None = not over
    if confidence is not None:  # use each end as a one-sided bound
        low, high = sample.interval(limit.percent, 2 * confidence - 1)
        surely_over = low is not None and low > limit.ms
        surely_within = high is not None and high <= limit.ms
        within = False if surely_over else True if surely_within else None
    return LimitVerdict(
        limit.metric, limit.percent, limit.ms, measured, over, len(sample), sample.estimated, within
    )
