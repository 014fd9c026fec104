import pytest
import soundfile

from otelvoice._caller.script import load_script
from otelvoice._cli.call_plan import speak
from otelvoice._support.errors import UserError

from support.phone_line import clip, tone
from support.programs import ROOT


def load(folder, text, encoding="utf-8"):
    (folder / "script.toml").write_text(text, encoding, newline="\r\n")
    return load_script(folder / "script.toml", clip)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_kind_of_step(tmp_path, encoding):
    soundfile.write(tmp_path / "mine.wav", tone(900) / 32_768, 8_000)
    text = """
        protocol = "plivo"
        Noise_dB = -50
        jitter_ms = 30
        step = [
            {say = "mine.wav", pause_ms = 500},
            {text = "Señor?", barge_in_ms = 0, name = "second"},
            {cough_ms = 400},
            {cough_ms = 900, sound = "mine.wav"},
            {silent_ms = 6000},
            {say = ["hours", "more"], pause_ms = 700},
        ]"""
    script = load(tmp_path, text, encoding)
    assert (script.protocol, script.noise_db, script.jitter_ms) == ("plivo", -50, 30)
    assert [(s.name, len(s.parts), s.pause_ms, s.into_reply_ms) for s in script.steps] == [
        ("mine", 2, 500, None),
        ("second", 1, 0, 0),
        ("cough", 1, 0, 400),
        ("cough", 1, 0, 900),
        ("silence", 0, 6_000, None),
        ("hours+more", 2, 700, None),
    ]
    first, second = script.steps[0].at_rate(8_000).speech
    assert (second.start - first.end, second.end - first.start) == (4_000, 4_000 + 7_200)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no step"),
        ("[step]\nsay = 'hours'", "it has no step"),
        ("[[steps]]\nsay = 'hours'", "did you mean step"),
        ("[[step]]\nsay = 'hours'\nbarge_ms = 5", "step 1: .* did you mean barge_in_ms"),
        ("[[step]]\nsay = 'hours'\nnoise_db = -40", "must stand at the top"),
        ("[[step]]\nsay = 'hours'\ncough_ms = 5", "exactly one of"),
        ("[[step]]\nsay = ['hours', 'more']", "pause_ms must say"),
        ("[[step]]\nsay = 5", "in quotes"),
        ("[[step]]\nsilent_ms = 5\npause_ms = 5", "goes only with say or text"),
        ("[[step]]\ncough_ms = nan", "must be a number"),
        ("[[step]]\nsay = 'hour'", "The built-in ones are delivery, hours"),
        ("[[step]]\nsay = '~no-such-user/a.wav'", "cannot read the clip"),
        ("[[step]]\nsay = 'script.toml'", "is not WAV"),
        ("noise_db = 40\n[[step]]\nsay = 'hours'", "from -90 to -10"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text)


def test_the_examples_load():
    for path in ("examples/booking.toml", "examples/phone_agent/script.toml"):
        assert load_script(ROOT / path, clip).steps


@pytest.mark.models
def test_a_text_is_spoken(tmp_path):
    (tmp_path / "s.toml").write_text("[[step]]\ntext = 'I would like a table for two.'")
    (step,) = load_script(tmp_path / "s.toml", speak).steps
    assert 1 < step.at_rate(8_000).speech[-1].end / 8_000 < 3
