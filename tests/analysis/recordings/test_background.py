"""The wait runs to the agent's first word, whatever else its channel holds."""

import pytest

from support.calls import ANSWERS, Call
from support.sounds import livekit, notes, talkers, with_ambience, with_thinking

pytestmark = pytest.mark.models


def greeted_call():
    call = Call(trim=0.01)
    call.place(1, ANSWERS[3], 0.5)
    return call.talk(5, seed=11)


def true_waits(call, within_ms=60):
    return pytest.approx([1000 * (reply - end) for end, reply in call.waits], abs=within_ms)


@pytest.mark.parametrize(
    ("sound", "starts_within_ms"),
    [(livekit("keyboard-typing"), 150), (livekit("hold_music"), 50), (notes(-28), 20)],
    ids=["typing", "hold music", "notes"],
)
def test_a_sound_before_the_answer_counts_only_as_perceived(cli, tmp_path, sound, starts_within_ms):
    call = with_thinking(greeted_call(), sound, after_s=0.2)
    _, *records = cli.records(call.save(tmp_path / "call.wav"))
    assert [record["heard_ms"] for record in records] == true_waits(call)
    sounds = sorted(record["perceived_ms"] for record in records)  # the clips have pauses
    assert 180 < sounds[0] <= sounds[2] < 200 + starts_within_ms


@pytest.mark.parametrize(
    ("sound", "within_ms"),
    [(livekit("city-ambience"), 60), (talkers(-36, 3), 60), (livekit("crowded-room"), 120)],
    ids=["city", "talkers", "crowd"],
)
def test_ambience_is_no_answer_and_no_first_sound(cli, tmp_path, sound, within_ms):
    call = with_ambience(greeted_call(), sound)
    found = cli.json("audio", call.save(tmp_path / "call.wav"))
    assert [turn["heard_ms"] for turn in found["turns"]] == true_waits(call, within_ms)
    assert [turn["perceived_ms"] for turn in found["turns"]] == true_waits(call, within_ms)
    assert all("heard_ms" in turn["inferred"] for turn in found["turns"])
    assert found["barge_ins"] == []
