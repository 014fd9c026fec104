"""The commands that read TRACES."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable

import msgspec

from otelvoice._cli.output import say
from otelvoice._model.encoding import encode_json
from otelvoice._model.errors import UserError
from otelvoice._model.span import Span
from otelvoice.analysis._budget import load_budget
from otelvoice.analysis._map import load_map
from otelvoice.analysis._report import Report, build_report
from otelvoice.analysis._select import select
from otelvoice.analysis._table import Style
from otelvoice.analysis._terminal import render_check, render_report
from otelvoice.analysis._timeline import timeline
from otelvoice.analysis._traces import Turn, read_turns
from otelvoice.exporters._perfetto.details import Details


def report(options: Namespace) -> int:
    by = [key.strip() for keys in options.by for key in keys.split(",")]
    result = _report(options, by)
    if options.json:
        sys.stdout.buffer.write(msgspec.json.format(encode_json(result)) + b"\n")
    else:
        print(render_report(result, Style.of(sys.stdout)))
    return 0


def check(options: Namespace) -> int:
    result = _report(options, by=[])
    print(render_check(result, Style.of(sys.stdout)))
    return 0 if result.budget and result.budget.within else 1


def records(options: Namespace) -> int:
    sys.stdout.buffer.writelines(encode_json(record) + b"\n" for record, _ in _turns(options))
    return 0


def perfetto(options: Namespace) -> int:
    details = Details()
    turns = _turns(options, details.add)
    trace = timeline(turns, details)
    if options.out is None or str(options.out) == "-":
        sys.stdout.buffer.write(trace)
        return 0
    if options.out.is_file() and options.out.stat().st_size:
        with options.out.open("rb") as existing:
            start = existing.read(32)
        is_input = any(p != "-" and os.path.samefile(p, options.out) for p in options.traces)
        if is_input or start.startswith((b'{"resourceSpans"', b'{"format"')):
            raise UserError(f"{options.out} holds spans or records: name another file with -o")
    try:
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.write_bytes(trace)
    except OSError as error:
        raise UserError(f"cannot write {options.out}: {error.strerror}") from None
    say(f"wrote {options.out} (turns: {len(turns):,}). Open it at https://ui.perfetto.dev")
    return 0


def _report(options: Namespace, by: list[str]) -> Report:
    budget = load_budget(options.budget) if options.budget else None  # before the long read
    return build_report([record for record, _ in _turns(options)], by, budget)


def _turns(options: Namespace, on_other_span: Callable[[Span], None] | None = None) -> list[Turn]:
    mapped = load_map(options.map) if options.map else None
    turns = read_turns(options.traces, say, on_other_span, mapped)
    selected = set(map(id, select([record for record, _ in turns], options.where)))
    return [turn for turn in turns if id(turn[0]) in selected]
