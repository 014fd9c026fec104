"""The HTML pages, in Chromium."""

import numpy as np
import pytest

from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.html.page import report_page

from support.cli import write_lines
from support.simulated import as_rows, simulate
from support.stored import DATA

CALL = DATA / "livekit-seed1/spans.jsonl.gz"
MARKUP = '</script><img src=x onerror="window.hit=1">\u2028<!-- &'


def column(page, index):
    return page.locator(f"#turns tbody tr td:nth-child({index})").all_inner_texts()


def test_the_verdict_comes_first_and_a_turn_opens_by_keyboard(cli, tmp_path, visit):
    assert cli("report", CALL, "--budget", "sub-second", "--html", tmp_path / "r.html").code == 0
    page = visit(tmp_path / "r.html")
    assert page.locator("main").inner_text().startswith("Over budget on 2 limits: whole wait")
    assert page.locator("canvas").count() == 2
    waits = column(page, 5)
    assert (waits[:2], len(waits)) == (["no answer in 3,461 ms", "1,887"], 10)
    page.locator("#find").focus()
    for key in ["Tab"] * 8 + ["Enter"]:
        page.keyboard.press(key)
    detail = page.locator("td.detail").inner_text()
    assert "is my order ready yet" in detail
    assert "tool\n608 to 1,035" in detail  # the function_tool span, from the last user_speaking
    page.get_by_role("button", name="Wait (ms)").press("Enter")
    assert column(page, 5)[:9] == waits[:9][::-1]


def test_markup_stays_text(cli, tmp_path, visit):
    fields = dict.fromkeys(("id", "conversation_id", "text"), MARKUP)
    record = fields | {"e2e_ms": 900, "attributes": {MARKUP: MARKUP}, "notes": [MARKUP]}
    rows = [record | {"e2e_ms": ms, "path": {MARKUP: ms}, "at": {MARKUP: 1}} for ms in (1, 2, 900)]
    cli("report", write_lines(tmp_path / "t", rows), "--by", MARKUP, "--html", tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    page.locator("#turns td button").first.click()
    assert (page.locator("img").count(), page.evaluate("window.hit")) == (0, None)
    assert page.locator("td.detail").text_content().count(MARKUP) == 4


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_comparison_on_a_phone(cli, tmp_path, visit, scheme):
    rng = np.random.default_rng(1)
    a = write_lines(tmp_path / "a", as_rows(simulate(rng, 200)))
    b = write_lines(tmp_path / "b", as_rows(simulate(rng, 200, extra=200)))
    assert cli("compare", a, b, "--html", tmp_path / "c.html").code == 1
    page = visit(tmp_path / "c.html", viewport={"width": 360, "height": 700}, color_scheme=scheme)
    page.locator("#turns td button").first.click()
    assert page.locator("h1").inner_text().startswith("B is slower than A")
    assert f"A is {a}, and B is {b}." in page.locator("#verdict").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 60) == (scheme == "dark")


def test_a_page_with_no_answered_turn(cli, tmp_path, visit):
    path = write_lines(tmp_path / "t", [{"id": "a", "status": "no_reply"}])
    cli("report", path, "--html", tmp_path / "r.html")
    assert visit(tmp_path / "r.html").locator("h1").inner_text().startswith("The wait is unknown")


def test_100_000_wordy_turns_are_under_5_mb(tmp_path, visit):
    records = simulate(np.random.default_rng(1), 10_000, 10)
    for record in records:
        record.text = record.reply = "<" * 400
    turns = TurnTable.of(records)
    (tmp_path / "r.html").write_bytes(report_page(build_report(turns), turns).html())
    assert (tmp_path / "r.html").stat().st_size < 5 * 10**6
    page = visit(tmp_path / "r.html")
    assert column(page, 1)[0] == max(records, key=lambda record: record.e2e_ms).id
    assert "of 100,000 turns" in page.locator("#shown").inner_text()
