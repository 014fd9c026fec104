"""Say what changed, for which callers, and since when."""

from argparse import Namespace

from otelvoice._cli.arguments import Parser, query_of
from otelvoice._cli.output import show
from otelvoice._support.process import use_one_thread_for_arithmetic


def add_arguments(parser: Parser) -> None:
    parser.add_traces()
    parser.add_json()


def run(options: Namespace) -> int:
    use_one_thread_for_arithmetic()
    from otelvoice.analysis._results.explain import explain
    from otelvoice.analysis._turns.traffic import Traffic
    from otelvoice.analysis._views.explain import explanation_view, with_text

    result = explain(Traffic.of(query_of(options, options.traces).table()))
    show(with_text(result), explanation_view, options.json)
    return 0
