"""Print every figure of each turn, as JSON lines in time order."""

import sys
from argparse import Namespace

from otelvoice._cli.arguments import Parser, query_of
from otelvoice._cli.output import say
from otelvoice._support.encoding import encode_json


def add_arguments(parser: Parser) -> None:
    parser.add_traces()
    parser.flag("--csv", "print CSV instead, for a spreadsheet")


def run(options: Namespace) -> int:
    from otelvoice.analysis._turns.plausibility import doubt_about
    from otelvoice.analysis._views.csv import as_csv

    turns = query_of(options, options.traces).table(with_unread=False)
    if doubt := doubt_about(turns.sample("wait_ms").percentile(50)):
        say(doubt)
    if options.csv:
        sys.stdout.buffer.write(as_csv(turns.records(), say))
    else:
        sys.stdout.buffer.writelines(encode_json(record) + b"\n" for record in turns.each_record())
    return 0
