"""Say how long callers waited, and where the time went."""

from argparse import Namespace

from otelvoice._cli.arguments import Parser, budget_of, keys_in, query_of
from otelvoice._cli.output import show, write_file


def add_arguments(parser: Parser) -> None:
    parser.add_traces()
    parser.add_by()
    parser.add_budget()
    parser.add_json()
    parser.add_html()


def run(options: Namespace) -> int:
    from otelvoice.analysis._results.report import build_report
    from otelvoice.analysis._views.report import GROUPS_ON_A_PAGE, GROUPS_SHOWN, report_view

    budget, by, query = budget_of(options), keys_in(options.by), query_of(options, options.traces)
    # The page lists single turns, and a database has no totals for the path.
    table = query.table() if options.html or (budget and budget.limits_the_path) else None
    shown = None if options.json else GROUPS_ON_A_PAGE if table and options.html else GROUPS_SHOWN
    report = build_report(table or query.measures(by), by, budget, most_groups=shown)
    if table and options.html:
        from otelvoice.analysis._views.html.page import report_page

        write_file(options.html, report_page(report, table).html(), options.traces)
    show(report, report_view, options.json)
    return 0
