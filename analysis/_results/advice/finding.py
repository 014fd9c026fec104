"""One possible change, and the sentences that recommend it."""

from dataclasses import dataclass

import numpy as np

from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._turns.table import Floats

# In the turns that a change touches: if that is most of them, and if it is only some.
_SMALLEST_GAIN_MS, _SMALLEST_OCCASIONAL_GAIN_MS = 100, 300
_SMALLEST_MEAN_GAIN_MS = 25
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Advice:
    stage: str  # a key of `path`
    setting: str
    gain_ms: float  # of the mean wait
    text: str


@dataclass(frozen=True)
class Finding:
    stage: str
    setting: str
    gains: Floats  # for each turn; 0 in one that the change would not touch
    observed: str  # a sentence, without its full stop
    change: str  # goes before "you would save"
    risk: str

    @property
    def mean_gain_ms(self) -> float:
        return float(self.gains.mean())

    @property
    def _share(self) -> float:
        return np.count_nonzero(self.gains) / len(self.gains)

    @property
    def is_worth_saying(self) -> bool:
        least = _SMALLEST_GAIN_MS if self._share > 0.5 else _SMALLEST_OCCASIONAL_GAIN_MS
        return self.mean_gain_ms >= max(_SMALLEST_MEAN_GAIN_MS, least * self._share)

    def as_advice(self) -> Advice:
        mean, share = self.mean_gain_ms, self._share
        saving = about(mean)
        if share < _NEARLY_ALL:
            saving = f"{about(mean / share)} in {share:.0%} of turns ({rounded(mean)} on average)"
        text = f"{self.observed}. {self.change} you would save {saving}; {self.risk}."
        return Advice(self.stage, self.setting, round(mean, 1), text)


def rounded(ms: float) -> str:
    return f"{milliseconds(round(ms, -1))} ms"


def about(ms: float) -> str:
    return f"about {rounded(ms)}"
