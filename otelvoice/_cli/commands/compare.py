"""Say whether run B is faster than run A: exit 1 if it is slower."""

import re
from argparse import Namespace
from dataclasses import replace

from otelvoice._cli.arguments import Parser, keys_in, query_of
from otelvoice._cli.output import show, write_file


def add_arguments(parser: Parser) -> None:
    parser.value("a", "A", "the file or folder from before the change")
    parser.value("b", "B", "the file or folder from after it")
    parser.add_selection()
    parser.repeated("--pair-by", "LABEL", "compare turns that have the same label, such as id")
    parser.add_json()
    parser.add_html()


def run(options: Namespace) -> int:
    from otelvoice.analysis._results.compare import compare
    from otelvoice.analysis._views.compare import comparison_view

    sides = [options.a, options.b]
    a, b = (replace(query_of(options, [side]), is_one_side=True).table() for side in sides)
    result = compare(a, b, keys_in(options.pair_by))
    if options.html:
        from otelvoice.analysis._views.html.page import comparison_page

        names = [re.sub(r"://.*@", "://", side) for side in sides]  # a URL may hold a password
        write_file(options.html, comparison_page(result, a, b, names).html(), sides)
    show(result, comparison_view, options.json)
    return int(result.verdict == "slower")
