"""The commands that read TRACES. What only some need is imported there, to start sooner."""

import io
import sys
from argparse import Namespace
from collections.abc import Sequence

from otelvoice._cli.output import say, show, write_file
from otelvoice._support.encoding import encode_json
from otelvoice._support.errors import UserError
from otelvoice.analysis._results import compare as _compare
from otelvoice.analysis._results.budget import Budget, load_budget
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._results.whatif import what_if
from otelvoice.analysis._sources.map_file import load_map
from otelvoice.analysis._sources.query import Query
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.compare import render_comparison, render_prediction
from otelvoice.analysis._views.csv import write_csv
from otelvoice.analysis._views.report import render_check, render_report
from otelvoice.analysis._views.terminal import Style

_EXIT_CODES = {True: 0, False: 1, None: 3}


def report(options: Namespace) -> int:
    budget, by, query = _budget(options), _keys(options.by), query_of(options, options.traces)
    turns = query.table() if options.html else query.measures(by)
    result = build_report(turns, by, budget)
    if isinstance(turns, TurnTable) and options.html:
        from otelvoice.analysis._views.html.page import report_page

        write_file(options.html, report_page(result, turns), options.traces)
    show(result, render_report, options.json)
    return 0


def check(options: Namespace) -> int:
    from otelvoice.analysis._views.junit import junit, markdown

    budget = _budget(options)
    turns = query_of(options, options.traces).measures()
    result = build_report(turns, (), budget, options.confidence)
    assert result.budget
    if options.junit:
        write_file(options.junit, junit(result), options.traces)
    print(markdown(result) if options.markdown else render_check(result, Style.of(sys.stdout)))
    return _EXIT_CODES[result.budget.within]


def compare(options: Namespace) -> int:
    a, b = (query_of(options, [side]).table() for side in (options.a, options.b))
    result = _compare.compare(a, b, _keys(options.pair_by))
    if options.html:
        from otelvoice.analysis._views.html.page import comparison_page

        write_file(options.html, comparison_page(result, a, b), [options.a, options.b])
    show(result, render_comparison, options.json)
    return int(result.verdict == "slower")


def whatif(options: Namespace) -> int:
    cut = {kind: ms for kind, (ms,) in _numbers(options.cut, "--cut llm=200").items()}
    scale = {kind: by for kind, (by,) in _numbers(options.scale, "--scale tts=0.5").items()}
    given = _numbers(options.cache, "--cache audio=0.8,20")
    caches = {name: (hit_rate, lookup) for name, (hit_rate, lookup) in given.items()}
    budget = _budget(options)
    result = what_if(
        query_of(options, options.traces).table(), cut, scale, caches, _keys(options.by), budget
    )
    show(result, render_prediction, options.json)
    return 0


def records(options: Namespace) -> int:
    found = query_of(options, options.traces).table()
    if options.csv:
        text = io.StringIO(newline="")
        write_csv(found.records(), text)
        sys.stdout.buffer.write(text.getvalue().encode(errors="replace"))
    else:
        sys.stdout.buffer.writelines(encode_json(record) + b"\n" for record in found.each_record())
    return 0


def perfetto(options: Namespace) -> int:
    from otelvoice.analysis._views.perfetto import timeline
    from otelvoice.exporters._perfetto.details import Details

    details = Details()
    trace = timeline(query_of(options, options.traces).table(details.add).turns(), details)
    if options.out is None or str(options.out) == "-":
        sys.stdout.buffer.write(trace)
    else:
        write_file(options.out, trace, options.traces)
        say("open it at https://ui.perfetto.dev")
    return 0


def query_of(options: Namespace, traces: Sequence[str]) -> Query:
    selection = Selection.of(options.where, options.since, options.until)
    mapped = load_map(options.map) if options.map else None
    return Query(traces, say, selection, mapped, options.user_channel, may_fork=True)


def _budget(options: Namespace) -> Budget | None:
    return load_budget(options.budget) if options.budget else None


def _keys(given: list[str]) -> list[str]:
    return [key.strip() for keys in given for key in keys.split(",")]


def _numbers(given: list[str], example: str) -> dict[str, list[float]]:
    """Arguments of the form of `example`, by name."""
    parsed = {}
    for argument in given:
        name, _, values = argument.partition("=")
        try:
            numbers = [float(value) for value in values.split(",")]
        except ValueError:
            numbers = []
        if len(numbers) != example.count(",") + 1 or name in parsed:
            raise UserError(f"write it once, as in {example}, not {argument!r}")
        parsed[name] = numbers
    return parsed
