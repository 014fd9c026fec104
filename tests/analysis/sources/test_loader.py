import base64
import gzip
import io
import json
import re
import sys

import pytest

from otelvoice._support import progress
from otelvoice.analysis._sources import input_file

from support.app import plain_turn
from support.cli import read_lines, write_lines
from support.programs import ROOT, shared


@pytest.fixture
def turns(app, clock):
    return [plain_turn(clock, n, ttft=100 * n, city="Zürich").record() for n in (1, 2, 3)]


@pytest.fixture(params=["spans", "records"])
def text(request, app, turns, tmp_path):
    if request.param == "records":
        return "".join(json.dumps(turn, ensure_ascii=False) + "\n" for turn in turns)
    for _ in range(2):
        app.save(tmp_path / "clean")
    return (tmp_path / "clean").read_text()


def values(text):
    return [json.loads(line) for line in text.splitlines()]


SAVED_AS = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-be"),
    "ansi": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n").rstrip()).encode(),
    "title": lambda text: ("Calls of Monday\n" + text).encode(),
    "joined files": lambda text: text.encode("utf-8-sig") * 2,
    "pretty": lambda text: "\n".join(json.dumps(v, indent=2) for v in values(text)).encode(),
    "array": lambda text: json.dumps(values(text)).encode(),
    "pretty array": lambda text: json.dumps(values(text), indent=1).encode(),
    "array of lines": lambda text: ("[\n" + ",\n".join(text.splitlines()) + "\n]").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it(tmp_path, cli, turns, text, form):
    (tmp_path / "saved").write_bytes(SAVED_AS[form](text))
    assert cli.records(tmp_path / "saved") == turns


def test_standard_input(cli, turns, text, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert cli.records("-") == turns


def test_ids_in_base64_or_capitals_and_times_as_numbers(app, tmp_path, cli, turns):
    text = app.save(tmp_path / "clean").read_text()
    for spell in (str.upper, lambda id: base64.b64encode(bytes.fromhex(id)).decode()):
        odd = re.sub(r'(?<=Id":")\w+', lambda found, spell=spell: spell(found[0]), text)
        (tmp_path / "odd").write_text(re.sub(r'(?<=Nano":)"(\d+)"', r"\1", odd))
        assert cli.records(tmp_path / "odd") == turns


@pytest.mark.parametrize(
    "bad",
    ["oops", "{", '{"resourceSpans": 3}', '{"id": "x", "e2e_ms": "fast"}', "[" * 100_000, "[1]"],
    ids=lambda bad: bad[:20],
)
def test_a_bad_line_costs_only_itself(tmp_path, cli, turns, text, bad):
    first, rest = text.split("\n", 1)
    (tmp_path / "file").write_text(f"{first}\n{bad}\n{rest}")
    result = cli("records", tmp_path / "file")
    assert values(result.out) == turns
    assert "line 2 skipped" in result.err


def test_in_a_folder_spans_win_and_each_turn_counts_once(app, tmp_path, cli, turns):
    app.save(tmp_path / "spans.jsonl")
    write_lines(tmp_path / "turns.jsonl", [turn | {"heard_ms": 1} for turn in turns])
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "call.wav").write_bytes(b"RIFF\0\0\0\0")
    result = cli("records", tmp_path, tmp_path / "turns.jsonl")
    assert values(result.out) == turns
    assert "call.wav, notes.txt" in result.err


def test_a_runs_own_results_are_skipped_in_silence(app, tmp_path, cli, turns):
    run = tmp_path / "run"
    app.save(run / "spans.jsonl")
    cli("perfetto", run, "-o", run / "trace.json")
    cli("report", run, "--html", run / "report.html")
    (run / "replies").mkdir()
    (run / "replies/q01.wav").write_bytes(b"RIFF\0\0\0\0WAVEfmt ")
    assert cli("report", run).err == cli("report", tmp_path).err == ""
    (tmp_path / "trace.json").write_text('{"calls": []}')  # in no run's folder, so the user's
    assert "trace.json" in cli("report", tmp_path).err


@pytest.mark.parametrize("padding", range(3))
@pytest.mark.parametrize("row", ['{{"id": "{}", "e2e_ms": 5, "city": "{}"}}', "{},5,{}"])
def test_utf_8_that_the_first_block_cuts_in_mid_character(tmp_path, cli, row, padding):
    city = "한국어" * 300
    rows = [row.format("a" * (padding + 1), city), *[row.format("b", city)] * 40]
    (tmp_path / "file").write_text("\n".join(["id,e2e_ms,city"] * (row[1] == "}") + rows), "utf-8")
    assert [r["attributes"]["city"] for r in cli.records(tmp_path / "file")] == [city] * 41


def test_a_revised_record_wins_in_either_order(tmp_path, cli, app, clock):
    turn = plain_turn(clock)
    first = turn.record()
    turn.mark("playback_stop")
    for versions in ([first, turn.record()], [turn.record(), first]):
        assert cli.records(write_lines(tmp_path / "turns.jsonl", versions)) == [turn.record()]


def test_bare_records_are_filled_in(tmp_path, cli):
    cumulative = {"asr_ms": 100, "retrieve_ms": 150, "llm_first_ms": 450, "first_audio_ms": 650}
    rows = [
        {"id": 1, "endpoint_ms": 500, "mode": "fast", **cumulative},
        {"id": 1, **cumulative},
        {"id": 1, "e2e_ms": 900},
    ]
    full, no_endpoint, total = cli.records(write_lines(tmp_path / "bare", rows))
    assert (full["e2e_ms"], full["attributes"]) == (1150, {"mode": "fast"})
    assert list(full["stages"].values()) == [500, 100, 50, 300, 200, None, 0]
    assert list(no_endpoint["stages"].values()) == [None, 100, 50, 300, 200, None, None]
    assert (no_endpoint["e2e_ms"], total["stages"]["unattributed"]) == (None, 900)


@pytest.mark.parametrize("unknown", [None, 0, -1, 1.8e12, float("nan"), float("inf")])
def test_unknown_in_disguise_is_not_a_latency(tmp_path, cli, unknown):
    path = write_lines(tmp_path / "bare", [{"id": "a", "e2e_ms": unknown, "endpoint_ms": 500}])
    report = cli.report(path)
    assert (report["turns"]["incomplete"], report["metrics"]["e2e_ms"]["n"]) == (1, 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no turns in"),
        (b"hello\n", "not spans, turn records or a recording"),
        (b'{"resourceSpans": [{', "line 1: it is cut short"),
        (b'{"id": "a", "e2e_ms": 1, "format": 2}', "upgrade otelvoice"),
        (b'{"id": "a", "stages": {"llm": 1}}', "'llm' is not a stage"),
        (gzip.compress(b"x" * 70 * 2**20), "times its size"),
    ],
    ids=range(6),
)
def test_refusals_name_the_cause(tmp_path, cli, content, message):
    (tmp_path / "file").write_bytes(content)
    assert message in cli.error("report", tmp_path / "file")


@pytest.mark.parametrize("odd", [{"at": {"x": float("inf")}}, {"speech_end_unix_ms": 1e308}])
def test_a_number_too_large_to_draw(tmp_path, cli, odd):
    path = write_lines(tmp_path / "bare", [{"id": "a", "e2e_ms": 900} | odd])
    assert [(r["status"], r["e2e_ms"]) for r in cli.records(path)] == [("incomplete", None)]
    assert cli("perfetto", path).code == 0


def test_a_missing_file_and_an_oversized_line(tmp_path, cli, monkeypatch):
    assert "No such file" in cli.error("report", tmp_path / "absent")
    monkeypatch.setattr(input_file, "MAX_DOCUMENT_BYTES", 100)
    (tmp_path / "file").write_text("[" + "1," * 100)
    assert "line 1 is over the limit" in cli.error("report", tmp_path / "file")


def test_spans_without_a_turn_are_listed(cli):
    trace = shared("outside/traces/otlp-spec-trace.json")
    assert "I'm a server span" in cli.error("report", trace)


@pytest.mark.parametrize("file", ["spans.jsonl", "turns.jsonl"])
def test_files_stored_by_format_1_still_open(cli, file):
    stored = ROOT / "tests/data/format-1"
    found = {record["id"]: record for record in cli.records(stored / file)}
    for expected in read_lines(stored / "turns.jsonl"):
        assert expected.items() <= found.pop(expected["id"]).items()
    assert found == {}


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_read_shows_a_bar_only_on_a_terminal(cli, monkeypatch, is_terminal):
    monkeypatch.setattr(progress, "_SHOWN_AFTER_S", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    err = cli("records", ROOT / "tests/data/format-1/spans.jsonl").err
    assert ("reading" in err and "100%" in err) if is_terminal else err == ""
