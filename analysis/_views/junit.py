"""A budget's verdict in the forms that CI systems show."""

import re
from xml.etree import ElementTree

from otelvoice._support.encoding import printable
from otelvoice.analysis._results.report import Report
from otelvoice.analysis._views.report import BUDGET_HEADER, budget_outcome, budget_rows, turn_counts
from otelvoice.analysis._views.terminal import text_of


def junit(report: Report) -> bytes:
    assert report.budget
    suite = ElementTree.Element("testsuite", name="otelvoice")
    counts = {"failure": 0, "error": 0, "skipped": 0}
    for metric, percentile, turns, measured, limit, outcome in budget_rows(
        report.budget, all_rates=True
    ):
        name = f"{text_of(metric)} {text_of(percentile)}"
        case = ElementTree.SubElement(suite, "testcase", classname="budget", name=name)
        detail = f"{measured} against a limit of {limit}, over {turns} turns"
        tone = None if isinstance(outcome, str) else outcome[1]
        if kind := {"bad": "failure", "warn": "error", "dim": "skipped"}.get(tone or ""):
            counts[kind] += 1
            ElementTree.SubElement(case, kind, message=f"{text_of(outcome)}: {detail}")
        ElementTree.SubElement(case, "system-out").text = detail
    totals = (len(suite), counts["failure"], counts["error"], counts["skipped"])
    suite.attrib |= dict(
        zip(("tests", "failures", "errors", "skipped"), map(str, totals), strict=True)
    )
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    content: bytes = ElementTree.tostring(suites, "utf-8", xml_declaration=True)
    return content + b"\n"


def markdown(report: Report) -> str:
    assert report.budget
    rows = [[text_of(cell) for cell in row] for row in budget_rows(report.budget)]
    table = [BUDGET_HEADER, ["---", "---", "--:", "--:", "--:", "---"], *rows]
    return "\n".join(
        [
            f"**{_escape(budget_outcome(report.budget)[0])}**",
            "",
            *("| " + " | ".join(row).replace("~", r"\~") + " |" for row in table),
            "",
            _escape(turn_counts(report)),
        ]
    )


def _escape(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|~])", r"\\\1", printable(text))
