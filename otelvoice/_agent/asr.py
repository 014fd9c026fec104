"""Speech recognition with PocketSphinx."""

import numpy as np
from pocketsphinx import Decoder

from otelvoice._agent.interfaces import RATE, Audio

# `maxhmmpf` limits the search, which would otherwise slow down as speech fades.
_ONE_PASS = {"fwdflat": False, "bestpath": False, "maxhmmpf": 4_000}


class SphinxRecogniser:
    """Decodes as the audio comes, so that little is left to do at the endpoint."""

    def __init__(self, *, one_pass: bool = False) -> None:
        """With `one_pass`, the final transcript is the last partial one: faster, but worse."""
        passes = _ONE_PASS if one_pass else {}
        self._decoder = Decoder(samprate=RATE, loglevel="FATAL", **passes)
        self._listening = False

    def feed(self, audio: Audio) -> None:
        if not self._listening:
            # Reset the decoder's adaptation, so that each mode hears a recording the same way.
            self._decoder.reinit_feat()
            self._decoder.start_utt()
            self._listening = True
        self._decoder.process_raw((np.clip(audio, -1, 1) * 32_767).astype("<i2").tobytes())

    def partial(self) -> str:
        hypothesis = self._decoder.hyp() if self._listening else None
        return hypothesis.hypstr if hypothesis else ""

    def finish(self) -> str:
        if not self._listening:
            return ""
        self._listening = False
        self._decoder.end_utt()
        hypothesis = self._decoder.hyp()
        return hypothesis.hypstr if hypothesis else ""
