"""The settings that a report's turns ran with, and the changes that it recommends."""

from otelvoice._model.settings import STAGE_OF_SETTING
from otelvoice.analysis._results.report import Report
from otelvoice.analysis._views.layout import Cell, Table
from otelvoice.analysis._views.wording import name_of, series

_VALUES_SHOWN = 3
_IN_WORDS = {"true": "yes", "false": "no"}


def settings_table(report: Report) -> Table:
    rows: list[list[Cell]] = []
    last_stage = None
    for name, values in report.settings.items():
        shown = [_value(value) for value in values[:_VALUES_SHOWN]]
        shown += ["others"] * (len(values) > _VALUES_SHOWN)
        stage = STAGE_OF_SETTING[name]
        rows.append([name_of(stage) if stage != last_stage else "", name, series(shown, "or")])
        last_stage = stage
    return Table(["Stage", "setting", "value"], rows, "<<<")


def _value(text: str) -> str:
    try:
        return f"{float(text):g} s"
    except ValueError:
        return _IN_WORDS.get(text, text)


def changes_to_make(report: Report) -> list[Cell]:
    if not report.advice:
        is_known = report.has_stages and report.segments  # else no single turn was read
        nothing = "No one change stands out. `otelvoice whatif` ranks what is left to gain."
        return [nothing] if is_known else []
    if len(report.advice) == 1:
        return [("What to change", "bold"), report.advice[0].text]
    title = "What to change, largest gain first. Each gain is for that change alone."
    numbered = (f"{place}. {each.text}" for place, each in enumerate(report.advice, 1))
    return [(title, "bold"), *numbered]
