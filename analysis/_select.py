"""Picks turns by their labels and times."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

import numpy as np

from otelvoice._support.errors import UserError
from otelvoice.analysis._flat import utc_text
from otelvoice.analysis._frame import Frame
from otelvoice.analysis._labels import listed, parse_conditions

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


class NoTurns(UserError):
    """The selection is sound, and empty."""


@dataclass(frozen=True)
class Selection:
    where: Sequence[str] = ()
    since_ms: float = -math.inf
    until_ms: float = math.inf

    @classmethod
    def of(
        cls, where: Sequence[str], since: str | datetime | None, until: str | datetime | None
    ) -> "Selection":
        parse_conditions(where)
        return cls(
            where, _unix_ms(since) if since else -math.inf, _unix_ms(until) if until else math.inf
        )

    @property
    def has_window(self) -> bool:
        return math.isfinite(self.since_ms) or math.isfinite(self.until_ms)

    def matching(self, frame: Frame) -> Frame:
        for key, wanted in parse_conditions(self.where).items():
            codes, values = frame.labels(key)
            frame = frame.take(np.array([value in wanted for value in values], bool)[codes])
        if self.has_window:
            frame = frame.take((frame["time"] >= self.since_ms) & (frame["time"] < self.until_ms))
        return frame

    def pick(self, every: Frame) -> Frame:
        """Raises `NoTurns`, which says what there is, if no turn is left."""
        if picked := self.matching(every):
            return picked
        frame = every
        for key, wanted in parse_conditions(self.where).items():
            every.required_labels(key)
            found = listed(filter(None, frame.labels(key)[1]))
            if not (frame := Selection([f"{key}={value}" for value in wanted]).matching(frame)):
                raise NoTurns(f"no turns match --where {' '.join(self.where)}: {key} is {found}")
        times, span = frame.known("time")["time"], "have no time of day"
        if len(times):
            span = f"are from {utc_text(times.min())} to {utc_text(times.max())} UTC"
        raise NoTurns(f"no turns lie in that time: these {span}")


def seconds_in(text: str) -> float | None:
    """Of a length of time such as 90s or 7d."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", text.strip())
    return float(found[1]) * _SECONDS[found[2]] if found else None


def _unix_ms(when: str | datetime) -> float:
    if isinstance(when, str):
        text = when.strip()
        if (ago := seconds_in(text)) is not None:
            return (time.time() - ago) * 1000
        if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
            return float(text) * (1000 if float(text) < 1e11 else 1)
        try:
            when = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
        except ValueError:
            raise UserError(
                f"{when!r} is not a time: write 2026-03-01T09:30, or 2h for two hours ago"
            ) from None
    return (when if when.tzinfo else when.replace(tzinfo=timezone.utc)).timestamp() * 1000
