"""The commands that read TRACES."""

import io
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

from otelvoice._cli.output import say, show, write_file
from otelvoice._model.encoding import encode_json
from otelvoice._model.errors import UserError
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice.analysis import _compare
from otelvoice.analysis._budget import Budget, load_budget
from otelvoice.analysis._ci import junit, markdown
from otelvoice.analysis._flat import write_csv
from otelvoice.analysis._html.page import comparison_page, report_page
from otelvoice.analysis._map import load_map
from otelvoice.analysis._report import build_report
from otelvoice.analysis._select import select
from otelvoice.analysis._table import Style
from otelvoice.analysis._terminal import render_check, render_report
from otelvoice.analysis._terminal_changes import render_comparison, render_prediction
from otelvoice.analysis._timeline import timeline
from otelvoice.analysis._traces import Turn, read_turns
from otelvoice.analysis._whatif import what_if
from otelvoice.exporters._perfetto.details import Details

_EXIT_CODES = {True: 0, False: 1, None: 3}


def report(options: Namespace) -> int:
    budget, turns = _budget(options), selected_turns(options)
    result = build_report(_records(turns), _keys(options.by), budget)
    if options.html:
        write_file(options.html, report_page(result, turns), options.traces)
    show(result, render_report, options.json)
    return 0


def check(options: Namespace) -> int:
    budget = _budget(options)
    result = build_report(_records(selected_turns(options)), (), budget, options.confidence)
    assert result.budget
    if options.junit:
        write_file(options.junit, junit(result), options.traces)
    print(markdown(result) if options.markdown else render_check(result, Style.of(sys.stdout)))
    return _EXIT_CODES[result.budget.within]


def compare(options: Namespace) -> int:
    a, b = selected_turns(options, [options.a]), selected_turns(options, [options.b])
    result = _compare.compare(_records(a), _records(b), _keys(options.pair_by))
    if options.html:
        write_file(options.html, comparison_page(result, a, b), [options.a, options.b])
    show(result, render_comparison, options.json)
    return int(result.verdict == "slower")


def whatif(options: Namespace) -> int:
    cut = {kind: ms for kind, (ms,) in _numbers(options.cut, "--cut llm=200").items()}
    scale = {kind: by for kind, (by,) in _numbers(options.scale, "--scale tts=0.5").items()}
    given = _numbers(options.cache, "--cache audio=0.8,20")
    caches = {name: (hit_rate, lookup) for name, (hit_rate, lookup) in given.items()}
    budget = _budget(options)
    result = what_if(selected_turns(options), cut, scale, caches, _keys(options.by), budget)
    show(result, render_prediction, options.json)
    return 0


def records(options: Namespace) -> int:
    found = _records(selected_turns(options))
    if options.csv:
        text = io.StringIO(newline="")
        write_csv(found, text)
        sys.stdout.buffer.write(text.getvalue().encode(errors="replace"))
    else:
        sys.stdout.buffer.writelines(encode_json(record) + b"\n" for record in found)
    return 0


def perfetto(options: Namespace) -> int:
    details = Details()
    trace = timeline(selected_turns(options, on_other_span=details.add), details)
    if options.out is None or str(options.out) == "-":
        sys.stdout.buffer.write(trace)
    else:
        write_file(options.out, trace, options.traces)
        say("open it at https://ui.perfetto.dev")
    return 0


def selected_turns(
    options: Namespace,
    paths: Sequence[str] | None = None,
    on_other_span: Callable[[Span], None] | None = None,
) -> list[Turn]:
    mapped = load_map(options.map) if options.map else None
    turns = read_turns(paths or options.traces, say, on_other_span, mapped, options.user_channel)
    return select(turns, options.where, options.since, options.until)


def _records(turns: list[Turn]) -> list[Record]:
    return [record for record, _ in turns]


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
