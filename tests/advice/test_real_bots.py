"""Real bots with faults planted in them. benchmarks/advice.py also measures each cure."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from advice.faults import phone, providers
from advice.knobs import Knobs
from otelvoice import analysis

pytestmark = pytest.mark.realtime
pytest.importorskip("pipecat.services.openai.llm")
pytest.importorskip("livekit.plugins.openai")

PLANTED = {
    "pipecat": Knobs(vad_silence_s=0.9, tts_speed=1.1, failure=600),
    "livekit": Knobs(turn_delay_s=1.6, preemptive=False, failure=900),
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    def report(framework):
        out = tmp_path_factory.mktemp(framework) / "run"
        return analysis.report(
            phone(framework, PLANTED[framework], port, out, "--pause=1", rounds=1)
        )

    with providers() as port, ThreadPoolExecutor(2) as threads:
        return dict(zip(PLANTED, threads.map(report, PLANTED), strict=True))


def test_pipecats_settings_retries_and_chunks_are_seen(reports):
    report = reports["pipecat"]
    assert report["settings"] == {
        "turn_strategy": ["SpeechTimeout"],
        "stop_secs": ["0.9"],
        "user_speech_timeout": ["0.2"],
        "stt_streams": ["false"],
        "preemptive_generation": ["false"],
        "text_aggregation_mode": ["sentence"],
        "tts_streams": ["true"],
        "tts_takes_tokens": ["false"],
        "chunk_size": ["0.5"],
    }
    assert {each["setting"] for each in report["advice"]} == {"stop_secs", "retries", "chunk_size"}
    assert report["metrics"]["chunk_fill_ms"]["p50"] == pytest.approx(500 / 1.1, abs=150)
    assert report["metrics"]["retry_ms"]["p50"] > 600 + 370  # the client's least back-off


def test_livekits_settings_and_retries_are_seen(reports):
    report = reports["livekit"]
    assert report["settings"] == {
        "turn_strategy": ["vad"],
        "min_silence_duration": ["0.25"],
        "min_delay": ["1.6"],
        "stt_streams": ["false"],
        "preemptive_generation": ["false"],
        "tts_takes_tokens": ["false"],
    }
    advised = [each["setting"] for each in report["advice"]]
    assert (advised[0], set(advised[1:])) == ("min_delay", {"retries", "preemptive_generation"})
    assert report["metrics"]["retry_ms"]["p50"] > 900
