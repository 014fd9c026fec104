"""Write the turns as a timeline to open in Perfetto."""

import sys
from argparse import Namespace

from otelvoice._cli.arguments import Parser, query_of
from otelvoice._cli.output import say, write_file


def add_arguments(parser: Parser) -> None:
    parser.add_traces()
    parser.file("-o --out", "the file to write (default: standard output)")


def run(options: Namespace) -> int:
    from otelvoice.analysis._views.perfetto import timeline
    from otelvoice.exporters._perfetto.details import Details

    details = Details()
    turns = query_of(options, options.traces).table(details.add, with_unread=False)
    trace = timeline(turns.turns(), details)
    if options.out is None or str(options.out) == "-":
        sys.stdout.buffer.write(trace)
    else:
        write_file(options.out, trace, options.traces)
        say("open it at https://ui.perfetto.dev")
    return 0
