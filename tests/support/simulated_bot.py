"""A bot made of arithmetic: each turn's times follow from its knobs, so a cure's gain is known."""

import random
from dataclasses import dataclass, field

from otelvoice._model.build import build_record
from otelvoice._model.settings import as_labels
from otelvoice._model.turn import Instant, TurnFacts, Work
from otelvoice.analysis._turns.table import TurnTable

START = 1_800_000_000_000


@dataclass(frozen=True)
class Bot:
    """Times are in ms. Its timers work as Pipecat's do."""

    stop_secs: float = 0.2
    user_speech_timeout: float = 0.2
    stt: float = 120
    stt_streams: bool = False
    retrieve: float = 0
    blocking: float = 0
    llm: float = 300
    cold: float = 0
    growth: float = 0
    retry: float = 0  # in every third turn
    straggler: float = 0  # in every fifth
    sentence: float = 60
    tts: float = 150
    chunk_size: float = 0.5
    tts_speed: float = 20  # against real time
    leading_silence: float = 0
    resumes_after: float | None = None  # the caller, from the reply's start, in every other turn
    labels: dict = field(default_factory=dict)

    def turns(self, calls=4, turns=6, seed=0):
        rng = random.Random(seed)
        facts = [self._turn(call, n, rng) for call in range(calls) for n in range(turns)]
        return TurnTable.of_turns([(build_record(each), each) for each in facts])

    def _turn(self, call, number, rng):
        def ns(ms):
            return round((START + (call * 100 + number) * 20_000 + ms) * 1000) * 1000

        def vary(ms):
            return ms * rng.uniform(0.9, 1.1)

        def work(kind, start, end, first=None):
            first = first and ns(first)
            turn.work.append(Work(len(turn.work), kind, ns(start), ns(end), "ok", first))

        turn = TurnFacts("t", f"{call}.{number}", ns(-1000), ns(9000), conversation=f"call {call}")
        vad = 1000 * self.stop_secs
        stt_start = 0 if self.stt_streams else vad
        transcript, ready = stt_start + vary(self.stt), vad + 1000 * self.user_speech_timeout
        work("asr_final", stt_start, transcript)
        endpoint = asked = max(transcript, ready)
        if held := self.retrieve + self.blocking:
            work("retrieve", endpoint, asked := endpoint + held)
        if lost := self.retry * (number % 3 == 1):
            work("llm.failed", asked, asked + lost)
        token = asked + lost + vary(self.llm) + self.cold * (number == 0) + self.growth * number
        token += self.straggler * (number % 5 == 2)
        text, fill = token + vary(self.sentence), 1000 * self.chunk_size / self.tts_speed
        work("llm", asked, text + 500, token)
        audio = text + vary(self.tts) + fill
        work("tts", text, audio + 500, audio)
        work("tts.chunk_fill", audio - fill, audio)
        sound = audio + self.leading_silence
        marks = {"speech_end": 0, "endpoint_ready": ready, "endpoint": endpoint}
        marks |= {"playback_start": sound, "leading_silence_start": audio}
        if self.resumes_after is not None and number % 2:
            marks["caller_resumed"] = sound + self.resumes_after
        turn.marks = {name: Instant(ns(ms)) for name, ms in marks.items()}
        turn.loop_lag_ms, turn.cut_off = self.blocking, False
        settings = ("stop_secs", "user_speech_timeout", "stt_streams", "chunk_size")
        turn.labels = as_labels(**{name: getattr(self, name) for name in settings}) | self.labels
        return turn
