"""Print every figure of each turn, as JSON lines in time order."""

import sys
from argparse import Namespace

from otelvoice._cli.arguments import Parser, query_of
from otelvoice._support.encoding import encode_json


def add_arguments(parser: Parser) -> None:
    parser.add_traces()
    parser.flag("--csv", "print CSV instead, for a spreadsheet")


def run(options: Namespace) -> int:
    from otelvoice.analysis._views.csv import as_csv

    turns = query_of(options, options.traces).table()
    if options.csv:
        sys.stdout.buffer.write(as_csv(turns.records()))
    else:
        sys.stdout.buffer.writelines(encode_json(record) + b"\n" for record in turns.each_record())
    return 0
