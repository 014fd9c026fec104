import pytest

from otelvoice._caller.earpiece import Earpiece
from otelvoice._caller.errors import CallFailed

from support.phone_line import RATE, START, ns, pcm, quiet, tone


def sounds_ms(earpiece):
    return [round((time - START) / 1e6) for sound in earpiece.sounds() for time in sound]


def test_audio_sent_ahead_waits_its_turn_and_late_audio_leaves_a_gap():
    earpiece = Earpiece()
    earpiece.play(pcm(tone(500), quiet(300)), RATE, ns(100))
    earpiece.play(pcm(tone(200)), RATE, ns(110))
    earpiece.play(pcm(tone(100)), RATE, ns(1_500))
    assert sounds_ms(earpiece) == [100, 600, 900, 1_100, 1_500, 1_600]


def test_clear_drops_only_what_is_unplayed():
    earpiece = Earpiece()
    earpiece.play(pcm(tone(5_000)), RATE, ns(0))
    assert earpiece.recent_sounds(ns(0)) == [(ns(0), ns(5_000))]
    earpiece.clear(ns(730))
    earpiece.clear(ns(900))
    earpiece.play(pcm(tone(100)), RATE, ns(1_000))
    assert sounds_ms(earpiece) == [0, 730, 1_000, 1_100]
    assert earpiece.take_played(ns(1_050)).duration == 1_050 * 10**6


def test_audio_at_another_rate_keeps_its_length():
    earpiece = Earpiece()
    earpiece.play(pcm(quiet(100)), RATE, ns(0))
    earpiece.play(pcm(tone(400, rate=22_050)), 22_050, ns(0))
    assert sounds_ms(earpiece) == pytest.approx([100, 500], abs=1)


def test_the_callers_own_stall_does_not_delay_the_rest_of_a_stream():
    earpiece = Earpiece()
    for frame in range(50):
        is_held = 10 <= frame < 20
        audio = tone(20) if frame >= 40 else quiet(20)
        earpiece.play(
            pcm(audio), RATE, ns(400 if is_held else 20 * frame), ns(200) if is_held else None
        )
    assert sounds_ms(earpiece) == [800, 1_000]


def test_a_level_of_silence_can_be_set():
    earpiece = Earpiece(silence_db=-20)
    earpiece.play(pcm(tone(300, 3_000), tone(300, 20_000)), RATE, ns(0))
    assert sounds_ms(earpiece) == [300, 600]


def test_too_much_audio_ahead_ends_the_call():
    with pytest.raises(CallFailed, match="over 10 minutes"):
        Earpiece().play(bytes(2 * RATE * 601), RATE, ns(0))
