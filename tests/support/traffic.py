"""A day of simulated calls, in which a change can be planted."""

from dataclasses import dataclass, field

import numpy as np

from otelvoice._model.record import STAGES, Record

START_MS = 1_790_000_000_000
HOUR_MS = 3_600_000
# Each stage's median in ms, and the spread of its logarithm.
TYPICAL = {
    "endpoint": (400, 0.15),
    "asr_final": (110, 0.35),
    "llm_first_token": (350, 0.45),
    "first_audio_after_token": (180, 0.3),
    "playback": (40, 0.25),
}
LANGUAGES = ("en", "ko", "de", "es", "fr")


@dataclass
class Scenario:
    turns: int = 3_000
    call_length: float = 8  # turns, on average
    hours: float = 6
    start_ms: float = START_MS
    labels: dict = field(default_factory=lambda: {"region": 3, "tier": 2})  # and `language`
    alike: float = 0.3  # the share of each stage's variance that lies between calls
    tail: float = 0  # the share of turns, and of calls, with a huge delay
    drift: float = 0  # how far the LLM and the TTS swing about their usual times
    drift_hours: float = 24
    unanswered: float = 0.01
    cold_start_ms: float = 0
    slow_language: float = 1  # how many times as long the LLM takes in `ko`
    # The change, which begins at this share of the time.
    at: float = 0.6
    until: float = 2
    where: dict = field(default_factory=dict)
    stage: str = "asr_final"
    extra_ms: float = 0
    unanswered_after: float | None = None
    share_after: float | None = None  # of `ko`, which is a fifth before
    new_release: float = 0  # the share of later calls that are on release 42, not 41

    @property
    def since_ms(self):
        return self.start_ms + self.at * self.hours * HOUR_MS

    def records(self, seed):
        rng = np.random.default_rng(seed)
        sizes = rng.geometric(1 / self.call_length, self.turns)
        call = np.repeat(np.arange(self.turns), sizes)[: self.turns]
        starts = rng.uniform(0, self.hours * HOUR_MS, call[-1] + 1)
        number = np.arange(self.turns) - np.searchsorted(call, call)
        time = self.start_ms + starts[call] + number * 7_000 + rng.uniform(0, 2_000, self.turns)
        labels = {key: values[call] for key, values in self._labels(rng, starts).items()}
        is_hit = (time >= self.since_ms) & (
            time < self.start_ms + self.until * self.hours * HOUR_MS
        )
        for key, value in self.where.items():
            is_hit &= labels[key] == value
        stages = self._stages(rng, call, time)
        stages["llm_first_token"] *= np.where(labels["language"] == "ko", self.slow_language, 1)
        stages["llm_first_token"] += self.cold_start_ms * (number == 0)
        stages[self.stage] += self.extra_ms * is_hit
        after = self.unanswered if self.unanswered_after is None else self.unanswered_after
        is_silent = rng.random(self.turns) < np.where(is_hit, after, self.unanswered)
        columns = [ms.round(3).tolist() for ms in stages.values()]
        records = [
            _record(f"call-{call[n]}", number[n], time[n], dict(zip(stages, ms, strict=True)))
            for n, ms in enumerate(zip(*columns, strict=True))
        ]
        for n, record in enumerate(records):
            record.attributes = {key: str(values[n]) for key, values in labels.items()}
            if is_silent[n]:
                record.status, record.heard_ms, record.waited_ms = "no_reply", None, 6_000.0
                record.stages, record.what_failed = dict.fromkeys(STAGES), "llm: TimeoutError"
        end_ms = self.start_ms + self.hours * HOUR_MS
        return sorted((r for r in records if r.time < end_ms), key=lambda record: record.time)

    def _labels(self, rng, starts):
        is_later, count = starts >= self.at * self.hours * HOUR_MS, len(starts)
        share = np.where(is_later, 0.2 if self.share_after is None else self.share_after, 0.2)
        others = rng.choice([name for name in LANGUAGES if name != "ko"], count)
        labels = {"language": np.where(rng.random(count) < share, "ko", others)}
        for key, values in self.labels.items():
            labels[key] = np.array([f"{key[0]}{n}" for n in rng.integers(0, values, count)])
        labels["release"] = np.where(is_later & (rng.random(count) < self.new_release), "42", "41")
        return labels

    def _stages(self, rng, call, time):
        stages, calls = {}, call[-1] + 1
        phase = 2 * np.pi * (time / (self.drift_hours * HOUR_MS) + rng.random())
        for stage, (usual, spread) in TYPICAL.items():
            shared, own = rng.normal(size=calls)[call], rng.normal(size=self.turns)
            noise = np.sqrt(self.alike) * shared + np.sqrt(1 - self.alike) * own
            stages[stage] = usual * np.exp(spread * noise)
            is_stuck = (rng.random(self.turns) < self.tail) | (rng.random(calls) < self.tail)[call]
            stages[stage] += is_stuck * np.minimum(
                usual * (1 + 3 * rng.pareto(1.5, self.turns)), 3e4
            )
        for stage in ("llm_first_token", "first_audio_after_token"):
            stages[stage] *= 1 + self.drift * np.sin(phase)
        return stages


def _record(call, number, time, stages):
    return Record(
        id=f"{call}-{number}",
        conversation_id=call,
        speech_end_unix_ms=round(float(time), 3),
        heard_ms=round(sum(stages.values()), 3),
        stages=dict.fromkeys(STAGES) | stages,
    )
