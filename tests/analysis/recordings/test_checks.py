"""Recordings in other containers, and those whose times are not the call's."""

import re

import av
import numpy as np
import pytest
import soundfile
import soxr

from otelvoice.analysis._recordings.files import AudioFile

from support.calls import ANSWERS, RATE, Call

pytestmark = pytest.mark.models


@pytest.fixture(scope="module")
def call():
    call = Call()
    call.place(1, ANSWERS[3], 0.5)
    return call.talk(5, seed=12)


@pytest.fixture(scope="module")
def stereo(call):
    """With a microphone's noise on the caller's side."""
    audio = call.samples()
    audio[:, 0] += np.random.default_rng(0).normal(0, 2e-4, len(audio))
    return audio


def assert_right(found, call):
    waits = [1000 * (reply - end) for end, reply in call.waits]
    assert [turn["heard_ms"] for turn in found["turns"]] == pytest.approx(waits, abs=30)


def write(path, audio):
    soundfile.write(path, audio, RATE)
    return path


def encode(path, audio, codec, *, drops_silence=False, **options):
    samples = soxr.resample(audio, RATE, 48_000).astype(np.float32)
    with av.open(path, "w", options=options) as file:
        stream = file.add_stream(codec, 48_000)
        for start in range(0, len(samples), 960):
            piece = samples[start : start + 960]
            frame = av.AudioFrame.from_ndarray(piece.reshape(1, -1), "flt", "stereo")
            frame.rate, frame.pts = 48_000, start
            is_silent = (
                start > 9_600 and np.abs(samples[start - 9_600 : start + 9_600]).max() < 2e-3
            )
            packets = stream.encode(frame)
            file.mux([] if drops_silence and is_silent else packets)
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("call.m4a", "aac", {}),
        ("call.webm", "libopus", {"live": "1"}),  # as a browser writes it, with no length
        ("gaps.webm", "libopus", {"drops_silence": True}),
    ],
)
def test_mp4_and_webm(cli, tmp_path, call, stereo, name, codec, options):
    path = encode(tmp_path / name, stereo, codec, **options)
    assert_right(cli.json("audio", path, "--html", tmp_path / "page.html"), call)
    assert cli.report(tmp_path)["turns"]["answered"] == 5
    reply = call.waits[3][1]
    loud = np.flatnonzero(np.abs(AudioFile.at(path).excerpt(reply - 0.5, reply + 1)[:, 1]) > 0.01)
    assert loud[0] / RATE == pytest.approx(0.5, abs=0.03)
    path.write_bytes(path.read_bytes()[:60])
    assert re.search("is damaged|holds no audio", cli.error("audio", path))


def test_sides_the_other_way_round(cli, tmp_path, call, stereo):
    swapped = write(tmp_path / "call.wav", stereo[:, ::-1])
    assert "seems to be the agent" in cli.error("report", swapped)
    assert_right(cli.json("audio", swapped, "--user-channel", 1), call)
    assert cli("audio", swapped, "--user-channel", 0).code == 0
    result = cli("report", write(swapped, call.samples(noise=-60)[:, ::-1]))
    assert "may be the other way round" in result.err
    assert "Callers wait ~" in result.words


@pytest.mark.parametrize("names", [("x-customer", "x-assistant"), ("user_7", "agent_7")])
def test_two_files_are_known_by_their_names(cli, tmp_path, call, stereo, names):
    user, agent = (write(tmp_path / f"{name}.wav", stereo[:, n]) for n, name in enumerate(names))
    assert_right(cli.json("audio", agent, user), call)
    assert cli.report(tmp_path)["turns"]["answered"] == 5


@pytest.mark.parametrize("kept_s", [0.01, 0.3])
def test_dropped_silences(cli, tmp_path, call, kept_s):
    audio, window = call.samples(), np.ones(round(kept_s * RATE / 80))
    sounds = np.abs(audio[: len(audio) // 80 * 80]).reshape(-1, 160).max(axis=1) > 0
    kept = np.flatnonzero(np.repeat(np.convolve(sounds, window, "same") > 0, 80))
    message = cli.error("check", write(tmp_path / "a.wav", audio[kept]), "--budget", "sub-second")
    assert "dropped the silences" in message


def test_tracks_whose_lengths_differ_a_little(cli, tmp_path, stereo):
    user = write(tmp_path / "a.wav", np.append(np.zeros(RATE // 2), stereo[:, 0]))
    assert "began together" in cli("audio", user, write(tmp_path / "b.wav", stereo[:, 1])).err


@pytest.mark.parametrize("offset_s", [2, -2.5])
def test_tracks_out_of_line(cli, tmp_path, call, stereo, offset_s):
    lead = np.zeros(round(abs(offset_s) * RATE))
    user = write(tmp_path / "a.wav", np.append(lead[: len(lead) * (offset_s > 0)], stereo[:, 0]))
    agent = write(tmp_path / "b.wav", np.append(lead[: len(lead) * (offset_s < 0)], stereo[:, 1]))
    result = cli("audio", user, agent)
    if offset_s > 0:
        low, high = re.search(r"--offset from (\S+) to (\S+) s", result.err).groups()
        assert (result.code, float(low) < offset_s < float(high)) == (2, True)
    else:
        assert "the agent's track may be late" in result.words
    page = tmp_path / "page.html"
    assert_right(cli.json("audio", user, agent, "--offset", offset_s, "--html", page), call)
