"""Nothing that was skipped, and no setting that matches nothing, goes unmentioned."""

import gzip
import json
import re

import pytest

from support.app import plain_turn
from support.own_spans import span
from support.programs import ROOT, shared
from support.timings import TURNS, as_csv, true, waits_of

TIMEOUTS = "id,e2e_ms,city\n" + "a,500,Oslo\n" * 20 + "b,timeout,Oslo\n" * 20


@pytest.mark.parametrize("header", ["id,e2e_ms", "turn,latency_ms"])
def test_skipped_rows_count_against_the_gate_in_every_format(cli, save, tmp_path, header):
    path, junit, page = save(TIMEOUTS.replace("id,e2e_ms", header)), tmp_path / "x", tmp_path / "h"
    for options in ([], ["--markdown", "--junit", junit], ["--where", "city=Oslo"]):
        result = cli("check", path, "--budget", "sub-second", *options)
        assert result.code == 1
        assert "In 20 of those, a line or a part of the input could not be read" in result.words
    assert "50.0% in 40 turns" in junit.read_text()
    assert cli.report(path, "--html", page)["turns"]["incomplete"] == 20
    assert "Left out 20 turns" in page.read_text()
    assert "Left out 20 turns of B" in cli("compare", path, path).words
    assert "Left out 20 turns" in cli("explain", path).words
    assert len(cli.records(path)) == 20


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('{"type": "turn", "e2e_ms": 500}', '{"type": "turn"}'),
        ('{"event": "turn_done", "e2e_ms": 500}', '{"event": "turn_failed", "error": "timeout"}'),
        ('12:00:01 INFO done {"turn": 1, "e2e_ms": 500}', '12:00:01 INFO done {"turn": 2}'),
        ("12:00:01 INFO E2E: 500 ms", "12:00:01 INFO E2E: timeout"),
    ],
)
def test_logged_turns_with_no_wait_count_against_the_gate(cli, save, good, bad):
    other = '12:00:01 INFO done {"tokens": 9}\n{"type": "heartbeat"}\n'
    path = save(f"{other}{good}\n{bad}\n" * 20)
    turns = cli.report(path)["turns"]
    assert (turns["total"], turns["answered"]) == (40, 20)
    assert cli("check", path, "--budget", "sub-second").code == 1


@pytest.fixture
def request_text(app, clock, tmp_path):
    for _ in range(3):
        plain_turn(clock)
    return app.save(tmp_path / "clean").read_text()


@pytest.mark.parametrize(
    ("damage", "count"),
    [
        (lambda text: text + "oops\n" + text[:99], 2),
        (lambda text: text[50:99] + "\n" + text, 1),
        (lambda text: "Calls of Monday\n" + text + "12:00:01 INFO done\n", 0),
        (lambda text: gzip.compress(text.encode()) + gzip.compress(text.encode())[:12], 1),
        (lambda text: {"trace": json.loads(text), "status": "PARTIAL"}, 1),
        (lambda text: text.replace('"spans":[', '"spans":[{"name":"x"},7,', 1), 2),
        (lambda text: f'[{text},{{"a":1}}]'.replace("\n", ""), 1),
    ],
    ids=range(7),
)
def test_what_is_lost_of_a_span_file(cli, save, request_text, damage, count):
    turns = cli.report(save(damage(request_text)))["turns"]
    assert (turns["answered"], turns["incomplete"]) == (3, count)


def test_a_damaged_file_in_a_folder(cli, save, tmp_path, request_text):
    save(request_text[:99], "torn.json")
    assert cli.report(tmp_path)["turns"]["incomplete"] == 1


@pytest.mark.parametrize("digits", [3, 6, 9])
def test_otlp_whose_times_are_not_in_nanoseconds(cli, save, request_text, digits):
    text = re.sub(rf'(Nano":"\d+)\d{{{digits}}}"', r'\1"', request_text)
    assert cli.report(path := save(text))["turns"]["incomplete"] == 3
    assert "dated 1970" in cli("report", path).words
    assert cli("check", path, "--budget", "sub-second").code == 2


def test_a_folder_is_read_for_tables_only_if_it_has_no_spans(cli, save, tmp_path, request_text):
    save(as_csv([{"total_latency": t.wait} for t in TURNS]), "metrics.csv")
    save("name,price\nbell,5\n", "stock.csv")
    assert "skipped tables, logs or platforms' calls" in cli("report", tmp_path).err
    assert len(cli.records(tmp_path)) == 3
    (tmp_path / "clean").unlink()
    assert waits_of(cli.records(tmp_path)) == true("wait")


@pytest.mark.parametrize(
    ("right", "wrong", "warning"),
    [
        ("", "", ""),
        (
            '"transcribe"',
            '"Transcribe"',
            "stages.asr_final matches nothing.*mean transcribe.*speak",
        ),
        ('"said"', '"sad"', "turn.text matches nothing.*did you mean said"),
        ('"first_byte"', '"first"', "stages.tts.first matches nothing, as no event"),
        ('"chat *"', '"llm *"', "stages.llm matches nothing"),
        ('unit = "ms"', 'unit = "s"', "'silence_ms' is 400 seconds: check the unit"),
        ('unit = "s"', 'unit = "ms"', "'ttft' is 0.3 ms: check the unit"),
    ],
)
def test_a_map_that_matches_nothing(app, cli, save, tmp_path, right, wrong, warning):
    turn = span("handle_turn", 0, 2000, **{"call.id": "c", "silence_ms": 400, "said": "hi"})
    span("transcribe", 0, 100, turn)
    span("chat gpt", 100, 900, turn, ttft=0.3, speculative=False)
    span("speak", 500, 1500, turn, events=[("first_byte", 650)])
    span("send_audio", 700, 1900, turn)
    toml = (ROOT / "examples/map.toml").read_text().replace(right, wrong)
    result = cli("report", app.save(tmp_path / "spans"), "--map", save(toml, "map.toml"))
    assert result.err.count("\n") == bool(warning)
    assert re.search(warning, result.err)


def test_a_filter_that_matches_nothing(cli, save):
    result = cli("records", save(TIMEOUTS), "--where", "city=Oslo", "--where", "city=Olso")
    assert result.err.endswith("--where city=Olso matches none of the turns\n")


def test_a_budget_with_an_empty_percentile(cli, save, budget):
    result = cli("check", save(TIMEOUTS), "--budget", budget("[p50]\nwait_ms = 900\n[p95]\n"))
    assert "[p95] sets no limit" in result.err


def test_a_label_key_for_each_turn(cli, save):
    records = cli.records(save([{"id": "a", "e2e_ms": 900, f"k{n}": "x"} for n in range(500)]))
    result = cli("records", save(records), "--csv")
    assert "500 different keys" in result.err
    assert result.out.partition("\n")[0].count(",") < 260
    assert cli.records(save(result.out)) == records


def test_the_shared_cases(cli):
    for expected in sorted(shared("files").glob("*/expect.json")):
        case = json.loads(expected.read_text())
        result = cli("records", expected.with_name(case["input"]))
        if result.code and case["ambiguous"]:
            assert case["cause"] in result.err
        else:
            found = waits_of(map(json.loads, result.out.splitlines()))
            assert found == pytest.approx(case["waits_ms"], abs=1.5), expected
