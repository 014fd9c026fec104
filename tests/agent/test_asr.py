import numpy as np
import pytest
import soundfile
import soxr

from otelvoice._agent.asr import Moonshine
from otelvoice._agent.interfaces import RATE
from otelvoice._caller.clips import BUILT_IN

pytestmark = pytest.mark.models


def test_speech_is_heard_whatever_its_length_and_the_silence_around_it():
    audio, rate = soundfile.read(BUILT_IN["delivery"], dtype="float32")
    speech, asr = soxr.resample(audio, rate, RATE), Moonshine()
    for seconds in (0, 5):
        assert asr.transcribe(np.pad(speech, seconds * RATE)).lower().count("home delivery") == 1
    others = [soundfile.read(BUILT_IN[name], dtype="float32") for name in ("hours", "rent", "more")]
    talk = np.concatenate([np.pad(soxr.resample(*each, RATE), RATE // 4) for each in others] * 6)
    assert len(talk) > 30 * RATE
    assert "home delivery" in asr.transcribe(np.append(talk, speech)).lower()
    assert [asr.transcribe(np.zeros(size, np.float32)) for size in (0, RATE)] == ["", ""]
