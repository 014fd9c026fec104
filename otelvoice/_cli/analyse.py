"""The commands that read TRACES."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from otelvoice._cli.output import say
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

T = TypeVar("T")

_EXIT_CODES = {True: 0, False: 1, None: 3}


def report(options: Namespace) -> int:
    budget, turns = _budget(options), _turns(options)
    result = build_report(_records(turns), _keys(options.by), budget)
    if options.html:
        _write(options.html, report_page(result, turns), options.traces)
    _print(result, render_report, options)
    return 0


def check(options: Namespace) -> int:
    budget = _budget(options)
    result = build_report(_records(_turns(options)), (), budget, options.confidence)
    assert result.budget
    if options.junit:
        _write(options.junit, junit(result), options.traces)
    print(markdown(result) if options.markdown else render_check(result, Style.of(sys.stdout)))
    return _EXIT_CODES[result.budget.within]


def compare(options: Namespace) -> int:
    a, b = _turns(options, [options.a]), _turns(options, [options.b])
    result = _compare.compare(_records(a), _records(b), _keys(options.pair_by))
    if options.html:
        _write(options.html, comparison_page(result, a, b), [options.a, options.b])
    _print(result, render_comparison, options)
    return int(result.verdict == "slower")


def whatif(options: Namespace) -> int:
    cut = {kind: ms for kind, (ms,) in _numbers(options.cut, "--cut llm=200").items()}
    scale = {kind: by for kind, (by,) in _numbers(options.scale, "--scale tts=0.5").items()}
    given = _numbers(options.cache, "--cache audio=0.8,20")
    caches = {name: (hit_rate, lookup) for name, (hit_rate, lookup) in given.items()}
    budget = _budget(options)
    result = what_if(_turns(options), cut, scale, caches, _keys(options.by), budget)
    _print(result, render_prediction, options)
    return 0


def records(options: Namespace) -> int:
    found = _records(_turns(options))
    if options.csv:
        text = io.StringIO(newline="")
        write_csv(found, text)
        sys.stdout.buffer.write(text.getvalue().encode(errors="replace"))
    else:
        sys.stdout.buffer.writelines(encode_json(record) + b"\n" for record in found)
    return 0


def perfetto(options: Namespace) -> int:
    details = Details()
    trace = timeline(_turns(options, on_other_span=details.add), details)
    if options.out is None or str(options.out) == "-":
        sys.stdout.buffer.write(trace)
    else:
        _write(options.out, trace, options.traces)
        say("open it at https://ui.perfetto.dev")
    return 0


def _turns(
    options: Namespace,
    paths: Sequence[str] | None = None,
    on_other_span: Callable[[Span], None] | None = None,
) -> list[Turn]:
    mapped = load_map(options.map) if options.map else None
    turns = read_turns(paths or options.traces, say, on_other_span, mapped)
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


def _print(result: T, render: Callable[[T, Style], str], options: Namespace) -> None:
    if options.json:
        sys.stdout.buffer.write(msgspec.json.format(encode_json(result)) + b"\n")
    else:
        print(render(result, Style.of(sys.stdout)))


def _write(path: Path, content: bytes, inputs: Sequence[str]) -> None:
    try:
        if path.is_file():
            with path.open("rb") as existing:
                is_data = existing.read(32).startswith((b'{"resourceSpans"', b'{"format"'))
            if is_data or any(name != "-" and os.path.samefile(name, path) for name in inputs):
                raise UserError(f"{path} holds spans or records: name another file")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    say(f"wrote {path}")
