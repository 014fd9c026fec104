"""Measure the waits in a recording of a call, or in a folder of them."""

from argparse import Namespace

from otelvoice._cli.arguments import Parser, query_of
from otelvoice._cli.output import say, show, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra


def add_arguments(parser: Parser) -> None:
    what = "a recording with two channels, the caller's side alone, or a folder of recordings"
    parser.file("recording", what, "CALL")
    parser.file("agent", "the agent's side, if it has a file of its own", "AGENT", nargs="?")
    spans = "the same calls' spans, to find how much of the wait they miss"
    parser.value("--trace", "TRACES", spans, nargs="+", action="extend")
    parser.add_selection()
    parser.add_json()
    parser.file("--html", "also write a web page with the waveforms; it holds each turn's sound")
    parser.file("--perfetto", "also write a Perfetto timeline, with each side's speech")


def run(options: Namespace) -> int:
    chooses = options.where or options.since or options.until or options.map or options.column
    if chooses and not options.trace:
        raise UserError(
            "--where, --since, --until, --map and --column choose spans, so they need --trace"
        )
    with needs_extra("audio"):
        if options.recording.is_dir():
            _many_calls(options)
        else:
            _one_call(options)
    return 0


def _one_call(options: Namespace) -> None:
    from otelvoice.analysis._recordings.alignment import align
    from otelvoice.analysis._recordings.call import read_call
    from otelvoice.analysis._recordings.checks import Distorted
    from otelvoice.analysis._recordings.findings import findings_of
    from otelvoice.analysis._views.html.recording_page import call_page
    from otelvoice.analysis._views.recording import findings_view
    from otelvoice.analysis._views.recording_perfetto import call_timeline
    from otelvoice.exporters._perfetto.details import Details

    paths, traces = list(filter(None, (options.recording, options.agent))), options.trace or []
    query, details = query_of(options, traces), Details()
    turns = query.table(details.add, with_unread=False).turns() if traces else None
    try:
        call = read_call(paths, query.recordings, say)
    except Distorted as error:
        raise UserError(
            "the recording does not match the spans: " * bool(traces) + str(error)
        ) from None
    alignment = align(call, turns) if turns else None
    found, inputs = findings_of(call, alignment), [*paths, *traces]
    if options.html:
        write_file(options.html, call_page(call, alignment, found), inputs)
    if options.perfetto:
        write_file(options.perfetto, call_timeline(call, alignment, details), inputs)
    show(found, findings_view, options.json)


def _many_calls(options: Namespace) -> None:
    from otelvoice.analysis._recordings.files import audio_files_in
    from otelvoice.analysis._recordings.folder import read_folder
    from otelvoice.analysis._sources.folders import is_own_result
    from otelvoice.analysis._views.recording import folder_view

    if options.agent or options.html or options.perfetto:
        raise UserError(
            "AGENT, --html and --perfetto are for one call. For a page about a folder, run "
            "`otelvoice report FOLDER --html FILE`"
        )
    folder, query = options.recording, query_of(options, options.trace or [])
    turns = query.table(with_unread=False).turns() if options.trace else None
    files = audio_files_in([folder])
    calls = [file for file in files if file.parent.name == "recordings" or not is_own_result(file)]
    found = read_folder(folder, calls or files, query.recordings, turns, say)
    show(found, folder_view, options.json)
