import io

from otelvoice.analysis._views.layout import Table
from otelvoice.analysis._views.terminal import render

from support.cli import write_lines


def test_colour_only_on_a_terminal_that_wants_it(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert render([[("ok", "good")]], terminal) == "\x1b[32mok\x1b[0m"
    monkeypatch.setenv("NO_COLOR", "1")
    assert render([[("ok", "good")]], terminal) == "ok"


def test_a_label_cannot_redraw_the_terminal(cli, tmp_path):
    path = write_lines(tmp_path / "t", [{"id": "a", "e2e_ms": 1, "city": "\x1b[2J\nok"}])
    assert r"\x1b[2J\nok" in cli("report", path, "--by", "city").out


def test_a_table_lines_up_wide_characters_and_is_never_cut_to_fit(monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    table = Table(["city", "ms"], [["서울", "1,234,567"], ["[bold]x", "5"]], "<>")
    assert render([table], io.StringIO()).splitlines() == [
        "city            ms",
        "서울     1,234,567",
        "[bold]x          5",
    ]
