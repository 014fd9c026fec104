"""Hold the waits to a budget: exit 0 if within it, and 1 if over."""

from argparse import Namespace

from otelvoice._cli.arguments import Parser, budget_of, query_of
from otelvoice._cli.output import show, write_file

EXIT_CODES = {"within": 0, "over": 1, "unclear": 3}


def add_arguments(parser: Parser) -> None:
    parser.add_traces()
    parser.add_budget(required=True)
    sure = "pass or fail only with this confidence, such as 0.95; exit 3 if the turns are too few"
    parser.value("--confidence", "LEVEL", sure, type=float)
    parser.file("--junit", "also write the result as JUnit XML")
    parser.flag("--markdown", "print Markdown, to post on a pull request")


def run(options: Namespace) -> int:
    from otelvoice.analysis._results.report import build_report
    from otelvoice.analysis._views.budget import check_view
    from otelvoice.analysis._views.junit import junit
    from otelvoice.analysis._views.markdown import markdown

    budget, query = budget_of(options), query_of(options, options.traces)
    turns = query.table() if budget and budget.limits_the_path else query.measures()
    report = build_report(turns, (), budget, options.confidence)
    assert report.budget
    if options.junit:
        write_file(options.junit, junit(report.budget), options.traces)
    if options.markdown:
        print(markdown(check_view(report)))
    else:
        show(report, check_view)
    return EXIT_CODES[report.budget.outcome]
