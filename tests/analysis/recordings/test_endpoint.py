"""The causal endpointer, and the sweep that replays it."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
import soxr

import otelvoice
from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings.references import References
from otelvoice.audio import Endpointer, _endpointer

from support.app import EPOCH_MS
from support.calls import ANSWERS, QUESTIONS, RATE, Call

pytestmark = pytest.mark.models

PAUSES = (0, 0, 0, 0.3, 0.45, 0.8)


def paused_speech(call, pause):
    start = call.now + 0.5
    end = call.place(0, QUESTIONS[0], start)
    return start, call.place(0, "I mean in the summer.", end + pause) if pause else end


@pytest.fixture(scope="module")
def queries(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("queries"), []
    for number, pause in enumerate(PAUSES):
        call = Call()
        start, end = paused_speech(call, pause)
        soundfile.write(folder / f"q{number}.wav", call.samples(tail=1.5)[:, 0], RATE)
        rows.append(f"q{number}\tWell, what time?\t{start:.3f}\t{end:.3f}\n")
    (folder / "refs.tsv").write_text("".join(rows))
    return folder


@pytest.fixture
def listen(app, clock, monkeypatch):
    """Plays audio in 20 ms frames; the loop is blocked for 600 ms at `blocked_at`."""
    monkeypatch.setattr(_endpointer, "perf_counter", lambda: clock.monotonic / 1e9)

    def play(audio, rate, gap_ms, blocked_at=None):
        endpointer, turn, decisions = Endpointer(rate, gap_ms=gap_ms), otelvoice.start_turn(), []
        began, size = clock.wall, rate // 50
        pcm = (audio * 2**15).astype("<i2")
        for start in range(0, len(pcm), size):
            spoken = (start + size) / rate
            blocked = blocked_at and blocked_at < spoken < blocked_at + 0.6
            clock.sleep(
                (began - clock.wall) / 1e6 + 1000 * (blocked_at + 0.6 if blocked else spoken)
            )
            if endpointer.feed(pcm[start : start + size].tobytes(), turn):
                decisions.append(spoken)
        return decisions, turn.record()

    return play


@pytest.mark.parametrize("rate", [8_000, 16_000, 48_000])
@pytest.mark.parametrize("is_blocked", [False, True])
def test_speech_end_is_true_even_if_the_loop_is_blocked(listen, rate, is_blocked):
    call = Call()
    _, end = paused_speech(call, 0.15)
    audio = soxr.resample(call.samples(tail=1.5)[:, 0], RATE, rate)
    (decided,), record = listen(audio, rate, 400, blocked_at=is_blocked and end + 0.2)
    assert record["speech_end_unix_ms"] - EPOCH_MS == pytest.approx(1000 * end, abs=10)
    assert record["endpoint_ms"] == pytest.approx(1000 * (decided - end), abs=10)
    assert 380 <= record["endpoint_ms"] <= 520


def test_it_refuses_what_is_not_mono_pcm():
    for bad in (np.zeros((160, 2)), np.zeros(160, np.uint8), b"odd"):
        with pytest.raises(ValueError, match=r"must be"):
            Endpointer(8_000).feed(bad)
    with pytest.raises(ValueError, match="milliseconds"):
        Endpointer(8_000, gap_ms=0.5)


def test_the_sweep_says_what_the_live_endpointer_does(cli, queries, listen, tmp_path):
    plot = tmp_path / "sweep.svg"
    options = ("--refs", queries / "refs.tsv", "--sweep", "--gaps", "200:1000:400", "--plot", plot)
    found = cli.json("endpoint", queries, *options, "--gap", 1, "--max-cutoff-rate", 0.2)
    assert [row["cut_off"] for row in found["rows"]] == [3, 1, 0]
    assert (
        found["advice"][0] == "Shorten the gap from 1000 to 600 ms: that saves 400 ms a turn, and "
        "cuts off 1 of 6 utterances."
    )
    assert found["rows"][0]["cutoff_interval"] == pytest.approx([0.1876, 0.8124], abs=1e-4)
    assert found["advice"][0] in "".join(ElementTree.parse(plot).getroot().itertext())
    for row in found["rows"][:2]:
        runs = [
            listen(*soundfile.read(wav), row["gap_ms"]) for wav in sorted(queries.glob("*.wav"))
        ]
        delays = sorted(record["endpoint_ms"] for decisions, record in runs if len(decisions) == 1)
        assert len(PAUSES) - len(delays) == row["cut_off"]
        assert delays[(len(delays) - 1) // 2] == pytest.approx(row["delay_p50_ms"] + 10, abs=20)


def test_without_references_it_takes_the_users_side_of_calls(cli, tmp_path):
    call = Call()
    for pause in PAUSES:
        call.place(1, ANSWERS[3], paused_speech(call, pause)[1] + 1)
    found = cli.json(
        "endpoint", call.save(tmp_path / "call.wav"), "--sweep", "--gaps", "200:600:400"
    )
    assert (found["utterances"], [row["cut_off"] for row in found["rows"]]) == (6, [3, 1])
    assert found["recommended"] is None


def test_endpoint_json_for_ones_own_files(cli, queries, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("endpoint", queries / "q0.wav", "--refs", queries / "refs.tsv", "--gap", 0.3)
    found = json.loads((tmp_path / "endpoint.json").read_text())
    assert (found, found["gap_s"]) == (json.loads(result.out), 0.3)
    assert 300 < found["rows"][0]["delay_ms"] < 420
    assert "in seconds" in cli.error("endpoint", queries, "--sweep", "--gap", 500)
    (tmp_path / "refs.tsv").write_text("q0\thi\t500\t2500\n")
    assert "in seconds" in cli.error("endpoint", queries, "--refs", "refs.tsv")
    assert "no row for q1" in cli.error("endpoint", queries / "q1.wav", "--refs", "refs.tsv")


@pytest.mark.parametrize(
    "content",
    [
        "q0\tWell, hi\t0.5\t2.25\r\n\r\n".encode("utf-16"),
        "\ufeffMy queries\nName;Text;Start;End\nQ0.WAV;Well, hi;0,5;2,25\n;;;\n".encode(),
        b'q0,"Well, hi",0.5,2.25',
    ],
)
def test_references_as_people_save_them(tmp_path, content):
    (tmp_path / "refs").write_bytes(content)
    found = References(tmp_path / "refs").of(tmp_path / "q0.wav", 3)
    assert (found.text, found.start_s, found.end_s) == ("Well, hi", 0.5, 2.25)


def test_a_line_break_in_the_first_reference_is_named(tmp_path):
    (tmp_path / "refs.tsv").write_text('q01\t"Hello\nthere"\t0.5\t2\nq02\tHi\t0.5\t2\n')
    with pytest.raises(UserError, match="line 1 opens a quotation"):
        References(tmp_path / "refs.tsv")
