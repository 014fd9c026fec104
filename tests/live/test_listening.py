"""The caller's sounds and the agent's, from frames whose true times are known."""

import asyncio
import json
import time

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from otelvoice._frameworks.livekit.playout import Playout
from otelvoice._live import pulse
from otelvoice._live.audio import Audio
from otelvoice._live.frame_clock import LOOKAHEAD, FrameClock
from otelvoice._live.listener import Listener
from otelvoice._live.recorder import AGENT, CALLER, Recorder, finish_recordings
from otelvoice._live.sound_finder import SoundFinder
from otelvoice._live.stereo_file import file_stem
from otelvoice._support.losses import dropped

MS = 10**6
START = 10**18


def vowel(ms, rate, peak=8000):
    times = np.arange(ms * rate // 1000) / rate
    return peak / 2 * sum(np.cos(2 * np.pi * 130 * n * times + n) / n for n in range(1, 5))


def silence(ms, rate):
    return np.zeros(ms * rate // 1000)


def audio(samples, rate, at_ms=0):
    return Audio(START + at_ms * MS, np.asarray(samples).astype("<i2").tobytes(), rate, 1)


def hear(samples, rate, arrival=lambda ms: ms, frame_ms=20):
    """The sounds found, in ms. `arrival` gives each frame's from its end, or None to lose it."""
    clock, finder, size, found = FrameClock(), SoundFinder(), frame_ms * rate // 1000, []
    frames = [
        (arrival((n + size) * 1000 // rate), samples[n : n + size])
        for n in range(0, len(samples), size)
    ]
    frames = [audio(pcm, rate, at) for at, pcm in frames if at is not None]
    for now in range(START, frames[-1].time + 1500 * MS, 200 * MS):
        while frames and frames[0].time <= now:
            clock.add(frames.pop(0))
        for run in clock.take(now - LOOKAHEAD):
            finder.add(run)
        found += finder.take(now - 2 * LOOKAHEAD)
    return [((s.start - START) / MS, (s.end - START) / MS, s) for s in found]


def utterance(rate, ms=1000):
    return np.concatenate([silence(1000, rate), vowel(ms, rate), silence(2000, rate)])


@given(
    st.sampled_from([8000, 16_000, 24_000, 44_100, 48_000]),
    st.sampled_from([10, 20, 50, 100]),
    st.integers(200, 2500),
    st.sampled_from([0, 20, 150]),
)
def test_the_edges_of_speech_at_any_rate_frame_size_and_hiss(rate, frame_ms, length_ms, hiss):
    samples = utterance(rate, length_ms)
    samples += np.random.default_rng(0).normal(0, hiss, len(samples))
    ((start, end, sound),) = hear(samples, rate, frame_ms=frame_ms)
    assert (start, end) == pytest.approx((1000, 1000 + length_ms), abs=12)
    assert sound.voiced


@pytest.mark.parametrize(
    "arrival",
    [
        lambda ms: 2400 if 1900 < ms < 2400 else ms,  # a blocked event loop
        lambda ms: max(ms + (ms * 7919) % 61 * (ms % 100 != 0), ms),  # jitter
        lambda ms: None if 200 < ms <= 800 or ms > 2100 else ms,  # muted before and after
    ],
)
def test_late_and_missing_frames_do_not_move_speech_end(arrival):
    ((_, end, sound),) = hear(utterance(16_000), 16_000, arrival)
    assert (end, sound.clear_end) == (pytest.approx(2000, abs=12), True)


def test_a_burst_of_noise_has_no_voice_in_it():
    burst = np.random.default_rng(0).normal(0, 4000, 4800)
    samples = np.concatenate([utterance(16_000), burst, silence(500, 16_000)])
    assert [sound.voiced for *_, sound in hear(samples, 16_000)] == [True, False]


@pytest.mark.models
@pytest.mark.parametrize(("noise_dbfs", "clear"), [(-80, True), (-45, False)])
def test_real_speech_ends_where_it_was_cut_or_is_doubted(noise_dbfs, clear):
    from support.calls import QUESTIONS, speech

    for question in QUESTIONS:
        words = speech(question, "john", 0.01)
        samples = np.concatenate([np.zeros(16_000), words, np.zeros(16_000)])
        samples += np.random.default_rng(0).normal(0, 10 ** (noise_dbfs / 20), len(samples))
        _, end, sound = [each for each in hear(samples * 32_767, 16_000) if each[2].voiced][-1]
        assert sound.clear_end == clear
        assert not clear or end == pytest.approx(1000 + len(words) / 16, abs=30)


def test_livekits_output_plays_in_real_time_and_stops_when_paused():
    now, segments = START, []
    playout = Playout(lambda _: None, segments.append, lambda: now)
    playout.add(audio(np.concatenate([silence(300, 24_000), vowel(3000, 24_000)]), 24_000))
    playout.started(START + 40 * MS)
    for ms, event in (
        (1000, playout.pause),
        (3000, playout.resume),
        (3500, playout.pause),
        (4000, playout.clear),
    ):
        now = START + ms * MS
        event()
    playout.finished(interrupted=True)
    (segment,) = segments
    sounded = (segment.first_sound - START) / MS, (segment.last_sound - START) / MS
    assert sounded == pytest.approx((340, 3500), abs=1)


def record(folder, names, pieces):
    names = iter(names)
    recorder = Recorder(folder, START, lambda: next(names))
    for channel, piece in pieces:
        recorder.add(channel, piece)
        recorder.flush()
    finish_recordings()


@pytest.mark.parametrize("rate", [8000, 16_000, 24_000, 48_000])
def test_a_recording_has_each_side_in_its_place(tmp_path, rate):
    question, size = vowel(1000, rate), rate // 5
    pieces = [
        (CALLER, audio(question[n * size : (n + 1) * size], rate, 500 + n * 200)) for n in range(5)
    ]
    record(tmp_path, ["CA1"] * 6, [*pieces, (AGENT, audio(vowel(500, 24_000), 24_000, 30_000))])
    samples, file_rate = soundfile.read(tmp_path / "CA1.wav")
    loud = [np.flatnonzero(np.abs(side) > 0.01)[[0, -1]] * 1000 / file_rate for side in samples.T]
    assert np.concatenate(loud) == pytest.approx([500, 1500, 30_000, 30_500], abs=3)
    spectrum = np.abs(np.fft.rfft(samples[9000:23_000, 0] * np.hanning(14_000)))
    assert spectrum[900:].max() < spectrum.max() / 200  # a click between pieces would show there
    about = json.loads((tmp_path / "CA1.json").read_text())
    assert about == {"conversation_id": "CA1", "start_unix_ms": START / MS}


def test_calls_with_one_id_get_two_files_and_an_id_learnt_late_renames_one(tmp_path):
    pieces = [(CALLER, audio(vowel(4000, 8000), 8000, at)) for at in (0, 4000)]
    record(tmp_path, ["a", "a"], pieces)
    record(tmp_path, ["room", "a"], pieces)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "a-2.json",
        "a-2.wav",
        "a.json",
        "a.wav",
    ]
    assert soundfile.info(tmp_path / "a-2.wav").duration == pytest.approx(8, abs=0.001)


@given(st.text(), st.text())
def test_any_id_makes_a_safe_name_of_its_own(one, other):
    stem = file_stem(one)
    assert stem.isascii()
    assert not stem.startswith((".", "-"))
    assert not set(stem) & set('/\\:*?"<>| \0')
    assert len(stem) < 120
    assert (stem == file_stem(other)) == (one == other)


def test_a_disk_that_cannot_be_written_costs_only_the_recording(tmp_path, caplog):
    (tmp_path / "file").touch()
    record(tmp_path / "file/recordings", ["a"], [(CALLER, audio(vowel(100, 8000), 8000))])
    assert dropped() == {"recordings cut short": 1}
    assert "recording could not be written" in caplog.text


@pytest.mark.parametrize("has_frames", [False, True])
def test_each_call_on_a_loop_hears_of_a_stall(has_frames):
    async def main():
        found = [[], []]
        listeners = [
            Listener(time.time_ns, str, lambda _, stalls, own=own: own.extend(stalls))
            for own in found
        ]
        for listener in listeners:
            listener.start()
        time.sleep(0.2)
        if has_frames:  # the frame that was held up comes before the timer
            listeners[0].caller_sent(Audio(time.time_ns(), bytes(320), 8_000, 1))
        await asyncio.sleep(0.01)
        for listener in listeners:
            listener.close()
        return [max(stall.end - stall.start for stall in own) for own in found]

    assert min(asyncio.run(main())) >= 175 * 10**6
    assert pulse._pulses == {}


@given(st.lists(st.sampled_from([0, 0, 130, -131, 9_000, -32_768]), max_size=120))
def test_a_frames_first_and_last_sound(samples):
    loud = [n for n, sample in enumerate(samples) if abs(sample) > 130]
    audio = Audio(0, np.array(samples, "<i2").tobytes(), 1_000, 1)
    assert audio.sound() == ((loud[0] * 10**6, (loud[-1] + 1) * 10**6) if loud else None)
