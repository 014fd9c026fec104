"""The page's markup. Every value is escaped here, or set as text by the script."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from html import escape
from importlib.resources import files

from otelvoice._model.record import STAGES
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._results.compare import Comparison
from otelvoice.analysis._results.report import Metric, Report
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.compare import (
    CHANGE_HEADER,
    TONES,
    change_rows,
    comparison_headline,
    comparison_notes,
)
from otelvoice.analysis._views.html.data import MOST_LISTED, Json, embeddable, page_data
from otelvoice.analysis._views.report import (
    BUDGET_HEADER,
    advice_lines,
    budget_outcome,
    budget_rows,
    caveats,
    explanations,
    meaning_of_wait,
    turn_counts,
)
from otelvoice.analysis._views.terminal import Cell, interval_text, text_of

_TOTALS = ("wait_ms", "heard_ms", "e2e_ms")
_MOST_GROUPS, _LONGEST_CELL = 100, 200


@dataclass(frozen=True)
class Extras:
    """What a recording or the live dashboard adds to the page."""

    above: str = ""  # markup, and so is the next
    under_verdict: str = ""
    data: Json = field(default_factory=dict)
    listed: int = MOST_LISTED
    is_live: bool = False


def report_page(report: Report, turns: TurnTable, extras: Extras | None = None) -> bytes:
    extras = extras or Extras()
    wait, budget = report.metrics["wait_ms"], report.budget
    title, tone = budget_outcome(budget) if budget else (_headline(wait), "plain")
    left_out = [f"{count:,} {status}" for status, count in list(report.turns.items())[2:] if count]
    counts = turn_counts(report) + (f" ({', '.join(left_out)})" if left_out else "")
    verdict = _figures(wait) + notes([f"The wait is {meaning_of_wait(report)}.", f"{counts}."])
    if budget:
        verdict += table(BUDGET_HEADER, budget_rows(budget)) + notes(advice_lines(report))
    verdict += notes((text for text, _ in caveats(report)), "dim")
    rows: list[list[Cell]] = [
        [stage, *_cells(report.metrics[stage]), f"{report.shares.get(stage, 0):.0%}"]
        for stage in STAGES
        if report.metrics[stage].n and (stage != "unattributed" or report.metrics[stage].max)
    ]
    stages = _share_bar(report.shares) + table(["ms", "turns", "p50", "p95", "p99", "share"], rows)
    stages += notes(explanations(report)) + _groups(report)
    limits = [v for v in (budget.limits if budget else ()) if v.metric in _TOTALS]
    lines = [(f"{v.metric} p{v.percentile:g} limit", v.limit_ms) for v in limits]
    data = page_data({"": turns}, "wait_ms", lines, extras.listed)
    return _page(title, tone, verdict, stages, data, extras)


def message_page(title: str, why: str, extras: Extras) -> bytes:
    data = page_data({"": TurnTable.of([])}, "wait_ms", [])
    return _page(title, "warn", notes([why]), "", data, extras)


def comparison_page(result: Comparison, a: TurnTable, b: TurnTable) -> bytes:
    rows = change_rows(result)
    verdict = table(CHANGE_HEADER, rows[:2]) + notes(comparison_notes(result))
    data = page_data({"A": a, "B": b}, result.total, [])
    stages = table(CHANGE_HEADER, rows[2:])
    return _page(
        comparison_headline(result), TONES[result.verdict], verdict, stages, data, Extras()
    )


def _headline(wait: Metric) -> str:
    if not wait.n:
        return "The wait is unknown."
    about = "about " * bool(wait.estimated)
    return f"Callers waited {about}{milliseconds(wait.p50)} ms at the median."


def _cells(metric: Metric) -> list[Cell]:
    mark = "~" * bool(metric.estimated)
    return [
        f"{metric.n:,}",
        *(mark + milliseconds(ms) for ms in (metric.p50, metric.p95, metric.p99)),
    ]


def _figures(wait: Metric) -> str:
    intervals = (wait.p50_interval, wait.p95_interval, wait.p99_interval)
    cards = (
        f"<div><dt>{name}</dt><dd><b>{text_of(value)} ms</b>"
        f"95%: {interval_text(interval)}</dd></div>"
        for name, value, interval in zip(
            ("p50", "p95", "p99"), _cells(wait)[1:], intervals, strict=True
        )
    )
    return f'<dl class="figures">{"".join(cards)}</dl>' if wait.n else ""


def _share_bar(shares: dict[str, float]) -> str:
    pieces = (
        f'<span class="c{STAGES.index(stage)}" style="flex:{share:.4f}" title="{stage}">'
        f"{stage if share > 0.12 else ''}</span>"
        for stage, share in shares.items()
        if share > 0
    )
    return f'<div class="shares" aria-hidden="true">{"".join(pieces)}</div>'


def _groups(report: Report) -> str:
    if not report.groups:
        return ""
    rows: list[list[Cell]] = [
        [
            ", ".join("(none)" if value is None else value for value in group.by.values()),
            *_cells(group.metrics["wait_ms"]),
            f"{group.share_of_turns:.0%}",
        ]
        for group in report.groups[:_MOST_GROUPS]
    ]
    header = [", ".join(report.groups[0].by), "turns", "p50", "p95", "p99", "share of turns"]
    more = len(report.groups) - _MOST_GROUPS
    return table(header, rows) + notes([f"{more:,} smaller groups are not shown."] * (more > 0))


def notes(lines: Iterable[str], tone: str = "") -> str:
    return "".join(f'<p class="{tone}">{escape(line[: 2 * _LONGEST_CELL])}</p>' for line in lines)


def table(header: Sequence[str], rows: list[list[Cell]]) -> str:
    def cell(content: Cell) -> str:
        tone = "" if isinstance(content, str) else content[1]
        return f'<td class="{tone}">{escape(text_of(content)[:_LONGEST_CELL])}</td>'

    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in header)
    body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    markup = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="scroll" tabindex="0">{markup}</div>' if rows else ""


@cache
def _asset(name: str) -> str:
    return files("otelvoice.analysis._views.html").joinpath(name).read_text(encoding="utf-8")


def _page(title: str, tone: str, verdict: str, stages: str, data: Json, extras: Extras) -> bytes:
    scripts = "\n".join(map(_asset, ("uplot.min.js", "page.js", "sound.js", "live.js", "start.js")))
    script = f"/* {_asset('uplot.LICENSE')} */\n{scripts}"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:; "
    policy += "connect-src 'self'; form-action 'self'; " * extras.is_live
    policy += f"script-src 'sha256-{digest}'"
    data = data | extras.data | {"live": extras.is_live}
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,"><title>otelvoice: {escape(title)}</title>
<style>{_asset("uplot.min.css")}{_asset("page.css")}</style></head><body><main>
{extras.above}<section id="verdict"><h1 class="{tone}">{escape(title)}</h1>
{verdict}{extras.under_verdict}</section>
<section><h2>Distribution of the wait</h2><div id="histogram"></div></section>
<section id="stages"><h2>Stages</h2>{stages}</section>
<section><h2>Over time</h2><div id="trends"></div></section>
<section><h2>Turns</h2>
<label>Find <input id="find" type="search"></label><p id="shown" class="dim" role="status"></p>
<table id="turns"><thead></thead><tbody></tbody></table>
<button id="more" type="button">Show more</button></section></main>
<script id="data" type="application/json">{embeddable(data).decode()}</script>
<script>{script}</script></body></html>
""".encode(errors="replace")
