"""Measure the waits in a recording of one call."""

from argparse import Namespace

from otelvoice._cli.arguments import Parser, query_of
from otelvoice._cli.output import say, show, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra


def add_arguments(parser: Parser) -> None:
    parser.file("recording", "a recording with two channels, or the caller's side alone", "CALL")
    parser.file("agent", "the agent's side, if it has a file of its own", "AGENT", nargs="?")
    spans = "the same call's spans, to find how much of the wait they miss"
    parser.value("--trace", "TRACES", spans, nargs="+", action="extend")
    parser.add_selection()
    parser.add_json()
    parser.file("--html", "also write a web page with the waveforms; it holds each turn's sound")
    parser.file("--perfetto", "also write a Perfetto timeline, with each side's speech")


def run(options: Namespace) -> int:
    with needs_extra("audio"):
        from otelvoice.analysis._recordings.alignment import align
        from otelvoice.analysis._recordings.call import read_call
        from otelvoice.analysis._recordings.findings import findings_of
        from otelvoice.analysis._views.html.recording_page import call_page
        from otelvoice.analysis._views.recording import findings_view
        from otelvoice.analysis._views.recording_perfetto import call_timeline
        from otelvoice.exporters._perfetto.details import Details

    paths, traces = list(filter(None, (options.recording, options.agent))), options.trace or []
    if options.recording.is_dir():
        raise UserError(f"{options.recording} is a folder: for many calls, use `otelvoice report`")
    if not traces and (options.where or options.since or options.until or options.map):
        raise UserError("--where, --since, --until and --map choose spans, so they need --trace")
    details = Details()
    turns = query_of(options, traces).table(details.add).turns() if traces else None
    call = read_call(paths, options.user_channel, say)
    alignment = align(call, turns) if turns else None
    found, inputs = findings_of(call, alignment), [*paths, *traces]
    if options.html:
        write_file(options.html, call_page(call, alignment, found), inputs)
    if options.perfetto:
        write_file(options.perfetto, call_timeline(call, alignment, details), inputs)
    show(found, findings_view, options.json)
    return 0
