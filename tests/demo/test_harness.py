import numpy as np
import pytest

from otelvoice._demo.harness import play

from support.app import FakeClock


@pytest.mark.parametrize(("hearing_ms", "late_ms"), [(30, 0), (150, 150)])
def test_audio_comes_at_the_pace_of_speech_and_a_slow_asr_is_not_hidden(hearing_ms, late_ms):
    clock, frames, late = FakeClock(), [], []
    clock.monotonic = 0

    def hear(frame):
        frames.append((len(frame), round(clock.monotonic / 1e6)))
        clock.sleep(hearing_ms)

    def sleep(seconds):
        clock.sleep(seconds * 1000)

    play(np.zeros(5600), hear, late.append, lambda: clock.monotonic / 1e9, sleep)
    assert [size for size, _ in frames] == [1600, 1600, 1600, 800]
    assert all(heard >= due for (_, heard), due in zip(frames, (100, 200, 300, 350), strict=True))
    assert late == [pytest.approx((frames[-1][1] - 350) / 1000)]
    assert late[0] * 1000 >= late_ms
