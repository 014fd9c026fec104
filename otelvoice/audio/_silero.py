"""Silero's voice detector on ONNX Runtime. Importing its package would load torch, for nothing."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

RATE = 16_000
FRAME = 512  # samples that get one probability
CONTEXT = 64  # samples of the frame before, which it is given as well

SPEECH_BEGINS, SPEECH_ENDS = 0.5, 0.35  # Silero's own thresholds

Floats = NDArray[np.float32]


@cache
def _session() -> onnxruntime.InferenceSession:
    package = find_spec("silero_vad")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'silero_vad'", name="silero_vad")
    model = Path(package.origin).with_name("data") / "silero_vad_16k_sequence.onnx"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


class Silero:
    """The state of one stream. All streams share the model."""

    def __init__(self) -> None:
        self._session = _session()
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)

    def probabilities(self, frames: Floats) -> Floats:
        """Of speech, for rows of `CONTEXT + FRAME` samples."""
        values, self._hidden, self._cell = self._session.run(
            ["speech_probs", "hn", "cn"], {"input": frames, "h": self._hidden, "c": self._cell}
        )
        return np.ravel(values)
