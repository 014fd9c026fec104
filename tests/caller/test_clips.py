import numpy as np
import pytest
import soundfile

from otelvoice._caller.clips import BUILT_IN, load_clip, utterance
from otelvoice._support.errors import UserError

from support.phone_line import quiet, tone


def spoken_ms(path, rate=8_000):
    said = utterance([load_clip(str(path))], 0, rate, rate // 50)
    assert len(said.pcm) == 2 * said.speech[-1].end
    assert len(said.pcm) % (2 * rate // 50) == 0
    return [(time - said.speech[0].start) * 1000 / rate for each in said.speech for time in each]


@pytest.mark.parametrize("noise", [0, 10, 100, 400])
@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [("a.wav", 16_000, 1, "PCM_16"), ("a.WAV", 44_100, 2, "FLOAT"), ("a.flac", 8_000, 1, "PCM_24")],
)
def test_the_speech_is_found_in_any_file(tmp_path, noise, name, rate, channels, subtype):
    parts = quiet(613, 0, rate), tone(507, rate=rate), quiet(300, 0, rate), tone(420, rate=rate)
    audio = np.concatenate([*parts, quiet(1_500, 0, rate)])
    audio += np.random.default_rng(0).normal(0, noise, len(audio))
    soundfile.write(tmp_path / name, np.tile(audio[:, None] / 32_768, channels), rate, subtype)
    assert spoken_ms(tmp_path / name) == pytest.approx([0, 507, 807, 1_227], abs=3)


@pytest.mark.parametrize("peak", [200, 30_000])
def test_a_clip_with_no_silence_in_it(tmp_path, peak):
    soundfile.write(tmp_path / "a.wav", tone(1_003, peak) / 32_768, 8_000)
    assert spoken_ms(tmp_path / "a.wav", 48_000) == pytest.approx([0, 1_003], abs=1)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_utterance_is_sent_whole_and_has_no_pause(name):
    length_ms = soundfile.info(BUILT_IN[name]).duration * 1000
    assert spoken_ms(name) == pytest.approx([0, length_ms], abs=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.zeros(8_000), "no sound"),
        (np.zeros(0), "no sound"),
        (np.ones(2_500_000), "limit of 300"),
    ],
)
def test_a_clip_that_cannot_be_said(tmp_path, content, message):
    soundfile.write(tmp_path / "a.wav", content, 8_000)
    with pytest.raises(UserError, match=message):
        load_clip("a.wav", tmp_path)
