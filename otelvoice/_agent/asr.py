"""Speech recognition with Moonshine, whose time grows with the length of what was said."""

import numpy as np
from tokenizers import Tokenizer

from otelvoice._agent.downloads import fetch
from otelvoice._agent.interfaces import RATE, Audio, Transcriber
from otelvoice._agent.onnx import open_session

_MODEL = "onnx-community/moonshine-tiny-ONNX"
_START, _END = 1, 2  # token ids
_TOKENS_A_SECOND = 6.5  # more than anyone says; past that, the model is repeating itself
_SILENCE_AFTER = RATE * 2 // 5  # without it, the last word is often lost
_LONGEST_PIECE = 25 * RATE  # it was trained on speech of up to 30 s
_HOP = RATE // 20
_HOPS_AROUND_SOUND = 6
_QUIETEST_SPEECH, _OVER_NOISE = 0.003, 4  # in power: of the loudest hop, and of the quiet ones


class Moonshine:
    """It keeps nothing between utterances, so any number of calls may share it."""

    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(str(fetch(_MODEL, "tokenizer.json")))
        self._encoder = open_session(fetch(_MODEL, "onnx/encoder_model.onnx"))
        self._decoder = open_session(fetch(_MODEL, "onnx/decoder_model_merged_quantized.onnx"))
        self._empty_cache = {
            each.name: np.zeros((0, each.shape[1], 1, each.shape[3]), np.float32)
            for each in self._decoder.get_inputs()
            if each.name.startswith("past_key_values")
        }

    def transcribe(self, audio: Audio) -> str:
        return self._transcribe(without_long_silences(audio))

    def _transcribe(self, audio: Audio) -> str:
        if len(audio) > _LONGEST_PIECE:
            first, rest = np.split(audio, [_quietest_moment(audio[:_LONGEST_PIECE])])
            return f"{self._transcribe(first)} {self._transcribe(rest)}".strip()
        padded = np.pad(audio, (0, _SILENCE_AFTER))[None].astype(np.float32)
        (encoded,) = self._encoder.run(None, {"input_values": padded})
        cache, tokens = dict(self._empty_cache), [_START]
        while tokens[-1] != _END and len(tokens) <= _TOKENS_A_SECOND * padded.size / RATE:
            is_first = len(tokens) == 1
            inputs = {
                "input_ids": np.array([tokens[-1:]], np.int64),
                "encoder_hidden_states": encoded,
                "use_cache_branch": np.array([not is_first]),
            }
            logits, *present = self._decoder.run(None, inputs | cache)
            for name, value in zip(self._empty_cache, present, strict=True):
                if is_first or "decoder" in name:  # only the first step gives the encoder's part
                    cache[name] = value
            tokens.append(int(logits[0, -1].argmax()))
        return str(self._tokenizer.decode(tokens)).strip()


class BufferingRecogniser:
    """Takes the audio as it comes, and transcribes all of it at the end."""

    def __init__(self, transcriber: Transcriber) -> None:
        self._transcriber = transcriber
        self._frames: list[Audio] = []

    def feed(self, audio: Audio) -> None:
        self._frames.append(audio)

    def finish(self) -> str:
        frames, self._frames = self._frames, []
        return self._transcriber.transcribe(np.concatenate(frames)) if frames else ""


def without_long_silences(audio: Audio) -> Audio:
    """After a second of silence, the model often decides that nothing was said."""
    power = _power(audio)
    if len(power) <= 2 * _HOPS_AROUND_SOUND:
        return audio
    noise = np.percentile(power, 10)
    is_sound = power >= min(max(power.max() * _QUIETEST_SPEECH, noise * _OVER_NOISE), power.max())
    is_kept = np.convolve(is_sound, np.ones(2 * _HOPS_AROUND_SOUND + 1), "same") > 0
    return audio[np.repeat(is_kept, _HOP)[: len(audio)]]


def _quietest_moment(audio: Audio) -> int:
    """In its second half."""
    power = _power(audio)
    middle = len(power) // 2
    return (middle + int(power[middle:].argmin())) * _HOP + _HOP // 2


def _power(audio: Audio) -> Audio:
    power: Audio = (np.pad(audio, (0, -len(audio) % _HOP)).reshape(-1, _HOP) ** 2).mean(axis=1)
    return power
