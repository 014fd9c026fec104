"""Measures how clear the agent's speech is, by having Whisper transcribe it."""

from collections.abc import Callable

import numpy as np
import soxr
from transformers import WhisperForConditionalGeneration, WhisperProcessor
from transformers.utils import logging

from otelvoice._agent.chunker import chunks
from otelvoice._agent.downloads import fetch
from otelvoice._agent.interfaces import RATE, Audio, Synthesiser
from otelvoice._agent.speculative_reply import with_pause
from otelvoice._demo.quality import comparable, error_rate

_MODEL = "openai/whisper-tiny"
_FILES = (
    *("config.json", "generation_config.json", "preprocessor_config.json", "tokenizer.json"),
    *("tokenizer_config.json", "model.safetensors"),
)
SENTENCES = (
    "The repair costs 145 dollars and takes 3.5 hours.",
    "We have sold over 1,000 bikes since 2019.",
    "Your order arrives on March 14th, before 10 in the morning.",
    "Dr. Kim will meet you at 27 Mill Street.",
    "Please ask for Maria Gonzalez on Thursday.",
    "The GPS charges from any USB port in 90 minutes.",
)


def character_error_rates(voice: Synthesiser) -> dict[str, float | None]:
    """Of whole sentences, and of the eager mode's chunks. Whisper's own errors are in both."""
    transcribe = _whisper()
    rates = {}
    for name in ("whole", "chunked"):
        pairs = []
        for sentence in SENTENCES:
            cut = chunks(sentence) if name == "chunked" else [sentence]
            pieces = [with_pause(voice.synthesise(t.strip()), t, voice.rate) for t in cut]
            heard = transcribe(soxr.resample(np.concatenate(pieces), voice.rate, RATE))
            pairs.append((comparable(sentence), comparable(heard)))
        rates[name] = error_rate(pairs)
    return rates


def _whisper() -> Callable[[Audio], str]:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    folder = [fetch(_MODEL, file) for file in _FILES][-1].parent
    processor = WhisperProcessor.from_pretrained(folder)
    model = WhisperForConditionalGeneration.from_pretrained(folder)

    def transcribe(audio: Audio) -> str:
        features = processor(audio, sampling_rate=RATE, return_tensors="pt").input_features
        tokens = model.generate(features, language="en", task="transcribe", max_new_tokens=60)
        return str(processor.batch_decode(tokens, skip_special_tokens=True)[0])

    return transcribe
