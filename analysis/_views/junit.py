"""A budget's verdict as JUnit XML, with a test case for each limit."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from otelvoice.analysis._results.verdict import Verdict
from otelvoice.analysis._views.budget import describe_check

# For each outcome but a pass: its element, and the attribute that counts those.
_ELEMENTS = {
    "over": ("failure", "failures"),
    "unclear": ("error", "errors"),
    "skipped": ("skipped", "skipped"),
}


def junit(verdict: Verdict) -> bytes:
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name="otelvoice", tests=str(len(verdict.checks)))
    for check in verdict.checks:
        said = describe_check(check)
        case = SubElement(suite, "testcase", classname="budget", name=f"{said.key} {said.at}")
        detail = f"{said.name}: {said.measured} in {said.turns:,} turns; the limit is {said.limit}"
        if check.outcome in _ELEMENTS:
            SubElement(case, _ELEMENTS[check.outcome][0], message=f"{said.result} ({detail})")
        SubElement(case, "system-out").text = detail
    for element, total in _ELEMENTS.values():
        suite.set(total, str(len(suite.findall(f"testcase/{element}"))))
    indent(suites)
    content: bytes = tostring(suites, "utf-8", xml_declaration=True)
    return content + b"\n"
