"""The demo, with real models, run from the built wheel outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

import numpy as np
import pytest
import soundfile

import otelvoice
from otelvoice._agent.retrieval import KnowledgeBase, MiniLMEmbedder, shop_paragraphs
from otelvoice._agent.text import strip_fillers

from support.cli import read_lines
from support.llama import llama_server
from support.programs import free_port, query_perfetto

pytestmark = [pytest.mark.models, pytest.mark.slow]

COMPARED = ["q01", "q03", "q05", "q07", "q09"]


def run_demo(out, *options, **environment):
    return subprocess.run(
        [sys.executable, "-m", "otelvoice", "demo", "--out", out, *options],
        cwd=out.parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory, unpacked_wheel):
    out = tmp_path_factory.mktemp("demo") / "out"
    result = run_demo(out, PYTHONPATH=str(unpacked_wheel))
    assert result.returncode == 0, result.stderr
    (out.parent / "stdout").write_text(result.stdout)
    return out


def load(demo, name):
    return json.loads((demo / f"{name}.json").read_text())


def references(demo):
    rows = (line.split("\t") for line in (demo / "queries/refs.tsv").read_text().splitlines())
    return {name: (text, float(start), float(end)) for name, text, start, end in rows}


def test_speech_lies_where_refs_says(demo):
    with_a_pause = 0
    assert list(references(demo)) == [f"q{n:02}" for n in range(1, 13)]
    for name, (_, start, end) in references(demo).items():
        audio, rate = soundfile.read(demo / f"queries/{name}.wav")
        sound = np.flatnonzero(audio) / rate
        assert (rate, audio.ndim) == (16_000, 1)
        assert (sound[0], sound[-1]) == pytest.approx((start, end), abs=0.001)
        with_a_pause += 0.25 <= np.diff(sound).max() <= 0.3
    assert with_a_pause >= 3


def test_endpoints_are_positions_in_the_audio(demo):
    endpoints, delays = load(demo, "endpoint"), {}
    assert (endpoints["gap_s"], len(endpoints["rows"])) == (0.5, 12)
    for row in endpoints["rows"]:
        true_end = references(demo)[row["id"]][2]
        assert row["vad_end_s"] == pytest.approx(true_end, abs=0.15)
        assert row["endpoint_s"] == pytest.approx(row["vad_end_s"] + 0.5)
        assert row["delay_ms"] == pytest.approx((row["endpoint_s"] - true_end) * 1000)
        delays[row["id"]] = row["delay_ms"]
    for row in load(demo, "e2e")["rows"]:
        assert row["endpoint_ms"] == delays[row["id"]]
        assert row["e2e_ms"] == pytest.approx(row["endpoint_ms"] + row["first_audio_ms"])


def test_the_records_are_those_of_the_spans(demo, cli):
    for mode in ("serial", "overlap"):
        records = read_lines(demo / f"{mode}.jsonl")
        from_spans = cli.records(demo / "spans.jsonl", "--where", f"mode={mode}")
        assert records == [record for record in from_spans if record["id"] in COMPARED]
        assert [record["id"] for record in records] == COMPARED
        for r in records:
            assert 0 < r["asr_ms"] <= r["retrieve_ms"] <= r["llm_first_ms"] <= r["llm_done_ms"]
            assert r["inferred"] == []
            spoken = r["speech_end_unix_ms"] - r["start_unix_ms"]
            assert spoken == pytest.approx(references(demo)[r["id"]][2] * 1000, abs=250)
            assert soundfile.info(demo / f"replies/{r['id']}-{mode}.wav").duration > 1
    assert cli.report(demo)["turns"]["total"] == 15


def test_the_modes_say_the_same_and_overlap_says_it_sooner(demo):
    serial, overlap = (read_lines(demo / f"{mode}.jsonl") for mode in ("serial", "overlap"))
    assert [r["reply"] for r in serial] == [r["reply"] for r in overlap]
    assert all(r["first_audio_ms"] > r["llm_done_ms"] for r in serial)
    report = load(demo, "report")
    for mode, records in (("serial", serial), ("overlap", overlap)):
        assert report[f"{mode}_first_audio_p50_ms"] == median(r["first_audio_ms"] for r in records)
    assert report["overlap_first_audio_p50_ms"] < report["serial_first_audio_p50_ms"]


def test_the_summaries_agree(demo):
    report, budget, memory = (load(demo, name) for name in ("report", "budget", "memory"))
    waits = sorted(row["e2e_ms"] for row in load(demo, "e2e")["rows"])
    assert (len(waits), report["e2e_p50_ms"], report["e2e_p95_ms"]) == (10, waits[4], waits[9])
    overlap = read_lines(demo / "overlap.jsonl")
    limits, measured = budget["budget_ms"], budget["measured_p50_ms"]
    assert measured["asr_final"] == median(r["asr_ms"] for r in overlap)
    assert measured["endpoint"] == median(r["delay_ms"] for r in load(demo, "endpoint")["rows"])
    over = [stage for stage in limits if measured[stage] > limits[stage]]
    assert report["over_budget"] == budget["over_budget"] == over
    assert memory["llm_rss_mb"] is None
    assert report["total_mb"] == memory["total_mb"] == memory["python_peak_mb"]


def test_the_right_paragraph_is_retrieved(demo, cli):
    paragraphs = shop_paragraphs()  # the first ten answer q01 to q10, in order
    knowledge = KnowledgeBase(MiniLMEmbedder(), paragraphs)
    heard = [record["text"] for record in cli.records(demo, "--where", "mode=overlap")]
    found = [knowledge.search(strip_fillers(text), 1)[0] for text in heard]
    score = sum(paragraph == paragraphs[n] for n, paragraph in enumerate(found))
    assert score >= 9
    assert f"{score} of 10" in (demo.parent / "stdout").read_text()


def some_queries(demo, folder, *names):
    (folder / "queries").mkdir()
    for name in (*names, "refs.tsv"):
        shutil.copy(demo / "queries" / name, folder / "queries")
    return "--queries=queries"


def test_eager_answers_from_its_guess_and_its_recordings_agree_with_its_spans(demo, cli, tmp_path):
    out = tmp_path / "out"  # q04 pauses twice: after "So,", and in the middle
    result = run_demo(out, "--mode=eager", some_queries(demo, tmp_path, "q04.wav", "q09.wav"))
    assert result.returncode == 0, result.stderr
    records, results = read_lines(out / "eager.jsonl"), load(out, "report")["eager"]
    assert records == cli.records(out / "spans.jsonl", "--where", "mode=eager")
    assert [record["id"] for record in records] == ["q04", "q09"]
    for record in records:
        assert (record["status"], record["attributes"]["cache"]) == ("answered", "generated")
        assert 300 < record["endpoint_ms"] <= record["heard_ms"] == record["perceived_ms"]
        (heard,) = cli.json("audio", out / f"calls/{record['id']}-eager.wav")["turns"]
        assert heard["heard_ms"] == pytest.approx(record["heard_ms"], abs=30)
    assert any(record["retrieve_ms"] < record["asr_ms"] for record in records)
    assert (results["cut_off"], records[0]["discarded_ms"] > 0) == (0, True)
    assert "two years" in records[0]["reply"]
    assert "ten percent" in records[1]["reply"]
    assert "discarded_ms" in cli("report", out).out


def test_the_trace_is_the_first_overlap_turn(demo):
    record = read_lines(demo / "overlap.jsonl")[0]
    rows = query_perfetto(
        demo / "trace.json",
        """select s.name, ts / 1e6 as ms, dur / 1e6 as dur, depth, tid from slice s
        join thread_track k on k.id = track_id join thread using (utid)""",
    )
    named = {row["name"]: row for row in rows}
    assert [named[n]["tid"] for n in ("asr_final", "retrieve", "llm", "tts")] == list("1112")
    assert (named["tts.chunk"]["tid"], named["tts.chunk"]["depth"]) == ("2", "1")

    def since_speech_end(name):
        return float(named[name]["ms"]) - float(named["speech_end"]["ms"])

    assert since_speech_end("first_audio") == pytest.approx(record["e2e_ms"], abs=0.002)
    assert record["at"]["first_token"] <= since_speech_end("tts") <= record["at"]["first_text"]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as url_and_process:
        yield url_and_process


def test_the_openai_clients_first_token_is_its_first_text(llama, app, clock):
    openai = pytest.importorskip("openai")
    client = openai.OpenAI(base_url=f"{llama[0]}/v1", api_key="none")
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 5}
    turn, texts = otelvoice.start_turn(), []
    for chunk in turn.stream("llm", lambda: client.chat.completions.create(**request, stream=True)):
        texts.append(chunk.choices and chunk.choices[0].delta.content)
        clock.sleep(10)
    first_text = next(number for number, text in enumerate(texts) if text)
    assert first_text > 0  # the role comes first
    assert turn.record()["llm_ttft_ms"] == 10 * first_text


def test_with_a_real_llama_server(demo, llama, tmp_path):
    url, server = llama
    result = run_demo(tmp_path / "out", "--llm-url", url, some_queries(demo, tmp_path, "q03.wav"))
    status = Path(f"/proc/{server.pid}/status").read_text()
    assert result.returncode == 0, result.stderr
    memory = load(tmp_path / "out", "memory")
    rss_mb = int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024
    assert memory["llm_rss_mb"] == pytest.approx(rss_mb, rel=0.05)
    assert memory["total_mb"] == pytest.approx(memory["python_peak_mb"] + memory["llm_rss_mb"])
    replies = " ".join(record["reply"] for record in read_lines(tmp_path / "out/overlap.jsonl"))
    assert "five dollars" in replies


def test_a_load_test_of_a_real_llama_server(llama, tmp_path, cli):
    options = ["--streams=1,3", "--every=1", "--duration=2", "--max-tokens=4", "--timeout=60"]
    command = [sys.executable, "-m", "otelvoice", "load", "--chat", llama[0], "--out", tmp_path]
    subprocess.run([*command, *options, "--within-ms=60000"], check=True, capture_output=True)
    levels = load(tmp_path, "load")["levels"]
    assert [(level["turns"], level["errors"]) for level in levels] == [(2, 0), (6, 0)]
    report = cli.report(tmp_path, "--where", "streams=3")
    assert report["metrics"]["llm_first_ms"]["p50"] == levels[1]["p50_ms"]
    assert (report["turns"]["answered"], report["metrics"]["wait_ms"]["n"]) == (6, 0)


def test_without_a_network_it_says_what_is_missing(tmp_path):
    cache = str(tmp_path / "cache")
    unreachable = f"http://127.0.0.1:{free_port()}"
    result = run_demo(tmp_path / "out", HF_HUB_CACHE=cache, HF_ENDPOINT=unreachable)
    assert result.returncode == 2
    assert "SmolLM2-135M-Instruct is missing" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_the_endpoint_command_gives_the_demos_file(demo, cli, tmp_path):
    queries, out = demo / "queries", tmp_path / "endpoint.json"
    assert cli("endpoint", queries, "--refs", queries / "refs.tsv", "-o", out).code == 0
    assert json.loads(out.read_text()) == load(demo, "endpoint")
