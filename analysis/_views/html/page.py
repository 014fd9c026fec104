"""The report and the comparison as web pages."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from otelvoice._model.record import STAGES, WAIT_FIELDS
from otelvoice.analysis._results.compare import Comparison
from otelvoice.analysis._results.report import Report
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views import compare, report
from otelvoice.analysis._views.advice import changes_to_make
from otelvoice.analysis._views.budget import budget_table
from otelvoice.analysis._views.html.data import MOST_LISTED, Json, page_data
from otelvoice.analysis._views.html.scripts import embeddable, script_of
from otelvoice.analysis._views.layout import Cell, View
from otelvoice.analysis._views.summary import how_long_callers_wait
from otelvoice.analysis._views.templating import FOLDER, render
from otelvoice.analysis._views.wording import name_of

_SCRIPTS = [FOLDER / name for name in ("uplot.min.js", "page.js", "sound.js", "start.js")]
_LONGEST_NAME = 40


@dataclass
class Page:
    """What `templates/page.html` shows. A recording may add to it."""

    headline: Cell
    answer: View
    caveats: View = field(default_factory=list)
    details: View = field(default_factory=list)
    data: Json = field(default_factory=lambda: page_data({"": TurnTable.of([])}, "wait_ms", []))
    shares: Sequence[tuple[int, str, float]] = ()  # of the wait: a colour, a name and a share

    def html(self) -> bytes:
        data_json = embeddable(self.data).decode()
        return render(
            FOLDER / "page.html", **vars(self), data_json=data_json, script=script_of(*_SCRIPTS)
        )


def report_page(result: Report, turns: TurnTable, listed: int = MOST_LISTED) -> Page:
    sentences = [how_long_callers_wait(result), *report.opening(result)]
    headline = sentences.pop(1 if result.budget else 0)  # the budget's verdict, if there is one
    limits = [
        (f"p{limit.percentile:g} limit on {name_of(limit.metric)}", limit.limit_ms)
        for limit in (result.budget.limits if result.budget else ())
        if limit.metric in ("wait_ms", *WAIT_FIELDS)
    ]
    shares = result.shares if result.has_stages else {}
    return Page(
        headline,
        [sentences, budget_table(result) if result.budget else [], changes_to_make(result)],
        [report.caveats(result)],
        report.details(result, report.GROUPS_ON_A_PAGE),
        page_data({"": turns}, "wait_ms", limits, listed),
        [(STAGES.index(stage), name_of(stage), share) for stage, share in shares.items() if share],
    )


def comparison_page(result: Comparison, a: TurnTable, b: TurnTable, names: Sequence[str]) -> Page:
    sides = [f"{side} is {name}" for side, name in zip("AB", names, strict=True)]
    legend = {
        side: f"{side}: {name[-_LONGEST_NAME:]}" for side, name in zip("AB", names, strict=True)
    }
    return Page(
        compare.headline(result),
        [[(f"{sides[0]}, and {sides[1]}.", "bold"), *compare.opening(result)]],
        [compare.caveats(result)],
        [compare.changes_table(result)],
        page_data({"A": a, "B": b}, result.total, []) | {"legend": legend},
    )
