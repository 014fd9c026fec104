"""Holds records against what a driver in tests/frameworks saw happen."""

import json

INSTANTS = {
    "speech_end": "user_speech_end",
    "endpoint": "end_of_turn",
    "transcript": "final_transcript",
    "first_token": "llm_first_token",
    "first_audio": "tts_first_audio",
    "playback_start": "playback_start",
    "barge_in": "interruption",
    "playback_stop": "playback_stop",
}


def load_truth(folder):
    return json.loads((folder / "truth.json").read_text())["turns"]


def errors_ms(records, truth):
    """(kind of exchange, instant, error, whether it is called an estimate), for each known one."""
    assert [record["status"] for record in records] == [turn["status"] for turn in truth]
    for record, turn in zip(records, truth, strict=True):
        if record["speech_end_unix_ms"] is None:
            continue
        for instant, ms in (record["at"] | {"speech_end": 0}).items():
            if instant in INSTANTS:
                true_s = turn["times"][INSTANTS[instant]]
                assert true_s is not None, f"{instant} was invented in {turn['kind']}"
                error = record["speech_end_unix_ms"] + ms - true_s * 1000
                yield turn["kind"], instant, error, instant in record["inferred"]


def worst_errors_ms(errors):
    worst = {}
    for _, instant, error, estimated in errors:
        name = f"~{instant}" if estimated else instant
        worst[name] = max(worst.get(name, 0), round(abs(error), 1))
    return worst
