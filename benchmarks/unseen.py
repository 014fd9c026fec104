"""The eager demo on questions, paragraphs and voices that nothing was tuned on."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from piper import PiperVoice

from otelvoice._agent.downloads import fetch
from otelvoice._agent.tts import trim_silence

RATE = 16_000
VOICES = ("en/en_GB/cori/high/en_GB-cori-high", "en/en_US/ljspeech/medium/en_US-ljspeech-medium")
# The question ("|" is a pause of 300 ms), the fact, and the paragraph that has it.
HOTEL = (
    ("When is breakfast served?", "seven", "Breakfast is served from seven to ten in the garden."),
    ("Can I bring | a dog?", "welcome", "Dogs are welcome in every room. We charge five dollars."),
    (
        "What time is check out?",
        "eleven",
        "Check out is at eleven. We can keep your bags after that.",
    ),
    (
        "Well, is there a swimming pool?",
        "roof",
        "The swimming pool is on the roof. It closes at nine.",
    ),
    ("How do I get | to the airport?", "shuttle", "A shuttle leaves for the airport every hour."),
    ("Is the internet free?", "free", "Wireless internet is free. The password is on your key."),
    (
        "Can I cancel my reservation?",
        "two days",
        "You can cancel a reservation up to two days before.",
    ),
    ("Do you have a gym?", "basement", "Our gym is in the basement. It is open all day and night."),
    ("So, can somebody | wash my clothes?", "noon", "We wash clothes that are left out by noon."),
    (
        "Where can I smoke?",
        "terrace",
        "You may smoke on the terrace, and nowhere inside the hotel.",
    ),
)


def speak(voice, text):
    audio = np.concatenate([part.audio_float_array for part in voice.synthesize(text)])
    return 0.4 * trim_silence(soxr.resample(audio, voice.config.sample_rate, RATE))


if __name__ == "__main__":
    files = [
        [fetch("rhasspy/piper-voices", f"{v}.onnx{end}") for end in ("", ".json")] for v in VOICES
    ]
    voices = [PiperVoice.load(*pair) for pair in files]
    with tempfile.TemporaryDirectory() as scratch:
        folder, refs, facts = Path(scratch), [], []
        for number, (question, fact, _) in enumerate(HOTEL):
            phrases = [speak(voices[number // 2 % 2], part) for part in question.split("|")]
            audio = np.concatenate([np.pad(phrase, (round(0.3 * RATE), 0)) for phrase in phrases])
            soundfile.write(folder / f"h{number}.wav", audio, RATE)
            refs.append(f"h{number}\t{question.replace('| ', '')}\t0.3\t{len(audio) / RATE}\n")
            facts.append(f"h{number}\t{fact}\n")
        (folder / "refs.tsv").write_text("".join(refs))
        (folder / "facts.tsv").write_text("".join(facts))
        (folder / "hotel.txt").write_text("\n\n".join(paragraph for *_, paragraph in HOTEL))
        out = sys.argv[1] if sys.argv[1:] else folder / "out"
        options = ["--mode=eager", f"--queries={folder}", f"--kb={folder}", f"--out={out}"]
        subprocess.run([sys.executable, "-m", "otelvoice", "demo", *options], check=True)
