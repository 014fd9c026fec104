"""The spoken queries: synthetic speech, placed at known positions in silence."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from otelvoice._agent.interfaces import RATE, Audio, Synthesiser
from otelvoice._agent.tts import trim_silence

# What is said ("|" is a pause), words found only in the paragraph that answers it, and the fact.
_SCRIPT = (
    ("What time do you open on Saturday?", "On Saturday", "open at ten"),
    ("Okay, can I return something | and get my money back?", "full refund", "full refund"),
    ("How much does home delivery cost?", "Home delivery", "five dollars"),
    ("So, how long is the warranty | on a new bicycle?", "warranty", "two years"),
    ("Well, I have a flat tire. | How much is it to fix?", "flat tire", "fifteen dollars"),
    ("Can I rent a bike for a day?", "rent a city bike", "twenty dollars"),
    ("Uh, do you accept credit cards?", "credit cards", "credit cards"),
    ("Uh, | is there somewhere to park my car?", "car park", "behind the building"),
    ("Is there a discount for students?", "Students", "ten percent"),
    ("How far can an electric bike go on one charge?", "battery", "fifty miles"),
    ("Will it rain tomorrow?", None, None),
    ("Um, thank you very much.", None, None),
)
_LEAD_S, _PAUSE_S, TAIL_S = 0.5, 0.27, 1.5
_PEAK = 0.5


@dataclass(frozen=True)
class Query:
    name: str
    text: str
    wav: Path
    speech_start: int  # positions in samples
    speech_end: int
    answer_key: str | None
    fact: str | None  # words that a right answer has
    is_asked: bool = True


def write_queries(folder: Path, voice: Synthesiser, *, has_facts: bool) -> list[Query]:
    folder.mkdir(parents=True, exist_ok=True)
    queries = []
    for number, (line, key, fact) in enumerate(_SCRIPT, 1):
        first, *others = (_say(phrase, voice) for phrase in line.split("|"))
        speech = np.concatenate([first, *(np.append(_silence(_PAUSE_S), p) for p in others)])
        lead = _silence(_LEAD_S)
        wav = folder / f"q{number:02}.wav"
        soundfile.write(wav, np.concatenate([lead, speech, _silence(TAIL_S)]), RATE, "PCM_16")
        text = line.replace("| ", "")
        start, end = len(lead), len(lead) + len(speech)
        truth = (key, fact) if has_facts else (None, None)
        queries.append(Query(wav.stem, text, wav, start, end, *truth, is_asked=bool(key)))
    rows = (
        f"{q.name}\t{q.text}\t{q.speech_start / RATE:.3f}\t{q.speech_end / RATE:.3f}\n"
        for q in queries
    )
    (folder / "refs.tsv").write_text("".join(rows), encoding="utf-8")
    return queries


def read_audio(wav: Path) -> Audio:
    audio: Audio = soundfile.read(wav, dtype="float32")[0]
    return audio


def _say(phrase: str, voice: Synthesiser) -> Audio:
    audio = trim_silence(soxr.resample(voice.synthesise(phrase.strip()), voice.rate, RATE))
    whole_ms = len(audio) - len(audio) % (RATE // 1000)  # so that refs.tsv is exact
    return audio[:whole_ms] * (_PEAK / float(np.abs(audio).max()))


def _silence(seconds: float) -> Audio:
    return np.zeros(round(seconds * RATE), np.float32)
