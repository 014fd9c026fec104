import pytest


def test_json(cli, turns):
    report = cli.report(turns)
    counts = {"total": 12, "answered": 10, "superseded": 1, "unprompted": 1}
    assert report["turns"] == counts | {"no_reply": 0, "incomplete": 0}
    assert report["metrics"]["heard_ms"] == {
        "n": 10,
        "estimated": 0,
        "mean": 1450,
        "p50": 1400,
        "p95": 1900,
        "p99": 1900,
        "max": 1900,
        "p50_interval": [1100, 1800],
        "p95_interval": [1700, None],
        "p99_interval": [1800, None],
    }
    assert (report["metrics"]["tool_ms"]["n"], report["metrics"]["tool_ms"]["p50"]) == (0, None)
    assert report["shares"]["endpoint"] == pytest.approx(500 / 1450, abs=1e-4)
    assert sum(report["shares"].values()) == pytest.approx(1, abs=1e-3)


def test_the_four_segments(cli, forty_turns):
    segments = cli.report(forty_turns)["segments"]
    assert [metric["p50"] for metric in segments.values()] == [600, 50, 300, 250]


def test_the_overrun_is_of_the_stage_most_over_budget(cli, forty_turns, tmp_path):
    (tmp_path / "b.toml").write_text(
        "[p50]\ne2e_ms = 100\nendpoint = 490\nfirst_audio_after_token = 50"
    )
    advice = cli.report(forty_turns, "--budget", tmp_path / "b.toml")["overrun"]
    assert (advice["stage"], advice["kind"]) == ("first_audio_after_token", "tts")
    assert advice["evidence_ms"] == {"tts": 120, "text_buffer": 80}
