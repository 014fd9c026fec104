"""What the front page's template and charts are given."""

import math
from collections.abc import Sequence
from typing import Any

from otelvoice._model.record import WAIT_FIELDS
from otelvoice._server.dashboard.parameters import SELECTION, Parameters
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.explain import Explanation
from otelvoice.analysis._results.explain.change import Change
from otelvoice.analysis._results.overview import LabelFigures, Overview
from otelvoice.analysis._results.verdict import Verdict
from otelvoice.analysis._results.worst import as_worst
from otelvoice.analysis._turns.figures import Figures
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views import explain as explain_words
from otelvoice.analysis._views.budget import budget_headline, verdict_table
from otelvoice.analysis._views.html.call_page import colour_of
from otelvoice.analysis._views.html.scripts import embeddable
from otelvoice.analysis._views.layout import View
from otelvoice.analysis._views.wording import left_out, name_of, sentence

_VALUES_SHOWN = 6
_STANDS_OUT, _FEWEST_TO_STAND_OUT = 1.2, 20


def overview_values(
    overview: Overview, found: Explanation, parameters: Parameters, budget: Budget | None
) -> dict[str, Any]:
    by = [key.lower() for key in parameters.by()]
    changes = [found, *found.others] if found.changed else []
    left = {**overview.whole.turns, "no_reply": 0}
    return {
        "overview": overview,
        "answer": explain_words.answer(found),
        "changed_at": found.since_unix_ms,
        "answer_basis": explain_words.basis(found),
        "stage_changes": explain_words.stages_table(found),
        "others": [" ".join(explain_words.sentences(other, found)) for other in found.others],
        "change_links": [_links_of(change, parameters) for change in changes],
        "budget_view": _budget(overview),
        "left_out": left_out(left),
        "labels": [_label(one, overview.whole, one.key.lower() in by) for one in overview.labels],
        "worst": [(record, as_worst(record)) for record in overview.worst],
        "charts_json": embeddable(_charts(overview, changes, budget)).decode(),
    }


def wait_limit(budget: Budget | None) -> float | None:
    """The loosest limit on the whole wait."""
    limits = budget.limits if budget else ()
    return max(
        (each.ms for each in limits if each.metric in ("wait_ms", *WAIT_FIELDS)), default=None
    )


def time_parameter(unix_ms: float | None) -> str | None:
    text = utc_text(unix_ms)
    return text and text[:19].replace(" ", "T")


def _links_of(change: Change, parameters: Parameters) -> dict[str, str]:
    labelled = parameters
    for key, value in change.where.items():
        labelled = labelled.with_label(key, value)
    during = labelled.only(*SELECTION).changed(
        since=time_parameter(change.since_unix_ms),
        until=time_parameter(change.until_unix_ms) or parameters.get("until"),
        sort="failures" if change.kind in ("unanswered", "errors") else "worst",
    )
    links = {"See these calls": during.url("calls")}
    return links | ({"Show only these callers": labelled.url("")} if change.where else {})


def _budget(overview: Overview) -> View:
    if isinstance(verdict := overview.budget, Verdict):
        return [
            [budget_headline(verdict)],
            verdict_table(verdict, overview.whole.turns["answered"]),
        ]
    return [[(f"The budget was not checked. {sentence(verdict)}", "warn")]] if verdict else []


def _label(label: LabelFigures, whole: Figures, is_open: bool) -> dict[str, Any]:
    """Those who wait longest come first, and before them those who get no answer."""

    def stands_out(figures: Figures) -> tuple[bool, bool]:
        is_unanswered = (figures.no_reply_rate or 0) > max(2 * (whole.no_reply_rate or 0), 0.05)
        is_slow = (figures.p50 or 0) > _STANDS_OUT * (whole.p50 or math.inf)
        is_enough = figures.total >= _FEWEST_TO_STAND_OUT
        return is_unanswered and figures.turns["no_reply"] > 2, is_slow and is_enough

    rows = [(value, figures, *stands_out(figures)) for value, figures in label.values.items()]
    rows.sort(key=lambda row: (not row[2], -(row[1].p95 or 0)))
    shown = rows if is_open else rows[:_VALUES_SHOWN]
    return {"key": label.key, "distinct": label.distinct, "rows": shown, "is_open": is_open}


def _charts(
    overview: Overview, changes: Sequence[Change], budget: Budget | None
) -> dict[str, Any] | None:
    if not (periods := overview.periods):
        return None
    figures = overview.by_period
    limits = budget.limits if budget else ()
    stages = [
        [
            name_of(stage),
            colour_of(stage),
            [_rounded(f.stage_means.get(stage, 0)) if f.timed else None for f in figures],
        ]
        for stage in overview.stages
    ]
    return {
        "start": periods.start_ms / 1000,
        "step": periods.step_ms / 1000,
        "p50": [_rounded(each.p50) for each in figures],
        "p95": [_rounded(each.p95) for each in figures],
        "turns": [each.total for each in figures],
        "unanswered": [each.turns["no_reply"] for each in figures],
        "failed": [each.failed for each in figures],
        "stages": stages,
        "limits": [
            [f"p{limit.percent:g} limit", limit.ms]
            for limit in limits
            if limit.metric in ("wait_ms", *WAIT_FIELDS)
        ],
        "changes": [
            [change.since_unix_ms / 1000, change.until_unix_ms and change.until_unix_ms / 1000]
            for change in changes[:1]
            if change.since_unix_ms
        ],
    }


def _rounded(ms: float | None) -> float | None:
    return None if ms is None else round(ms, 1)
