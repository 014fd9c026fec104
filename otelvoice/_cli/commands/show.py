"""List the calls, or show one: each turn, what was said, and where its time went."""

from argparse import Namespace
from typing import TYPE_CHECKING

from otelvoice._cli.arguments import Parser, query_of
from otelvoice._cli.output import say, show, write_file
from otelvoice._support.errors import UserError

if TYPE_CHECKING:
    from otelvoice.analysis._results.calls import CallList
    from otelvoice.analysis._turns.table import TurnTable
    from otelvoice.exporters._perfetto.details import Details


def add_arguments(parser: Parser) -> None:
    parser.add_traces()
    parser.value("--call", "ID", "the call to show: its id, the start of that, or a turn's id")
    parser.value("--turn", "N", "the turn whose steps to show (default: the worst)", type=int)
    parser.value("--search", "TEXT", "list only the calls with this id, label or words")
    parser.value("--sort", "KEY", "list by start, length, turns, worst or failures", "worst")
    parser.value("--limit", "N", "list this many calls", 20)
    parser.add_recordings()
    parser.add_json()
    parser.file("--html", "also write the call as one web page, with its recording in it")


def run(options: Namespace) -> int:
    from otelvoice.analysis._results.call import find_call
    from otelvoice.analysis._views.call import calls_view
    from otelvoice.exporters._perfetto.details import Details

    details = Details()
    turns = query_of(options, options.traces).table(details.add, with_unread=False)
    if (id := options.call) is None:
        listed = _listed(turns, options)
        if listed.total == 1 and (options.html or options.turn or not options.json):
            id = listed.calls[0].id
        elif options.html or options.turn:
            raise UserError(f"there are {listed.total:,} calls: choose one with --call ID")
        else:
            show(listed, calls_view, options.json)
            return 0
    _show_call(find_call(turns, id), details, options)
    return 0


def _listed(turns: "TurnTable", options: Namespace) -> "CallList":
    import numpy as np

    from otelvoice.analysis._results.calls import Paging, list_calls
    from otelvoice.analysis._turns.search import Search

    paging = Paging(options.sort, size=options.limit)
    if not options.search:
        return list_calls(turns, paging)
    search = Search(options.search.strip())
    listed = list_calls(turns, paging, np.array(search.among(turns.records())), search)
    if not listed.total and not options.json:
        raise UserError(f"no call has {search.text!r} in its id, its labels or its words")
    return listed


def _show_call(turns: "TurnTable", details: "Details", options: Namespace) -> None:
    from otelvoice.analysis._results.call import MOST_TURNS, call_detail
    from otelvoice.analysis._sources.agent_spans import with_agents_spans
    from otelvoice.analysis._sources.call_recordings import Recordings, recordings_beside
    from otelvoice.analysis._views.call import call_view
    from otelvoice.analysis._views.html.call_page import call_file
    from otelvoice.analysis._views.perfetto import timeline

    if options.turn is not None and not 1 <= options.turn <= len(turns):
        raise UserError(f"--turn takes a number from 1 to {len(turns):,} for this call")
    whole = with_agents_spans(turns.turns(), options.traces, say, details.add)
    first = whole[0][0]
    places = [*options.recordings, *recordings_beside(options.traces)]
    recording = Recordings(places).of_call(first.call_id, first.time)
    if options.recordings and not recording:
        say(f"no recording of this call was found: it would be named {first.call_id}.wav")
    call = call_detail(whole, details, recording, ((options.turn or 1) - 1) // MOST_TURNS + 1)
    if options.html:
        write_file(options.html, call_file(call, timeline(whole, details)), options.traces)
    number = options.turn or call.worst_number
    opened = next((turn for turn in call.turns if turn.number == number), None)
    as_json = {"id": first.call_id, "turns": [record for record, _ in whole]}
    show(as_json, lambda _: call_view(call, opened), options.json)
