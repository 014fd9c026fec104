"""One exchange of the eager agent. It starts on its answer during the silence gap."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from otelvoice import Turn
from otelvoice._agent.interfaces import RATE, Audio
from otelvoice._agent.levers import AgentResources, Levers
from otelvoice._agent.playback import PlaybackBuffer, Speaker, Utterance
from otelvoice._agent.speculative_reply import SpeculativeReply
from otelvoice._agent.turn_taking import TurnTaking, sounds_unfinished

_ASR_BLOCK = RATE // 10


class Exchange:
    def __init__(
        self, turn: Turn, resources: AgentResources, levers: Levers, speaker: Speaker
    ) -> None:
        self._turn, self._resources, self._levers = turn, resources, levers
        self._asr = resources.one_pass_asr if levers.one_pass_asr else resources.two_pass_asr
        self._turn_taking = TurnTaking(levers.gap_ms)
        self._buffer = PlaybackBuffer(speaker, resources.voices[0].rate, levers.buffer_ms)
        self._audio_for_asr: Audio = np.zeros(0, np.float32)
        self._answer: SpeculativeReply | None = None
        self._partial_text: str | None = None  # the transcript at the start of this pause
        self._is_answering = False
        self.is_playing = threading.Event()
        self._utterance = Utterance(on_start=self._starts_playing)

    def hear(self, audio: Audio) -> bool:
        """Take the caller's next frame. True at the endpoint."""
        self._turn_taking.hear(audio)
        if self._is_answering:
            if self._turn_taking.is_speaking:
                self._turn.mark("barge_in" if self.is_playing.is_set() else "gave_up")
                self.stop()
            return False
        self._audio_for_asr = np.append(self._audio_for_asr, audio)
        if not self._turn_taking.is_pausing:
            self._partial_text = None
            self._discard_answer()  # the caller went on
            if len(self._audio_for_asr) >= _ASR_BLOCK:
                self._feed_asr()
        elif self._partial_text is None:
            # The ASR gets no more of this pause, which leaves the CPU to the LLM.
            with self._turn.stage("asr.partial"):
                self._feed_asr()
                self._partial_text = self._asr.partial()
            if self._levers.speculate and not sounds_unfinished(self._partial_text):
                self._answer = SpeculativeReply(
                    self._partial_text, self._turn, self._resources, self._levers
                )
        return self._turn_taking.is_over(self._partial_text or "")

    def start_answer(self) -> None:
        """Call this at the endpoint."""
        self._is_answering = True
        with self._turn.stage("asr_final"):
            transcript = self._asr.finish()
        self._turn.transcript(transcript)
        if self._answer is None or self._answer.transcript != transcript:
            self._discard_answer()
            self._answer = SpeculativeReply(transcript, self._turn, self._resources, self._levers)

    def speak(self) -> None:
        """Play the answer to its end. Call it after `start_answer`, not on the thread of `hear`."""
        answer, turn = self._answer, self._turn
        assert answer
        assert self._is_answering
        with ThreadPoolExecutor(1) as sound_card:
            playing = sound_card.submit(self._buffer.run)
            try:
                if (after_ms := self._levers.filler_after_ms) is not None:
                    self._resources.filler.play_if_late(
                        turn, self._buffer, after_ms, answer.has_begun.wait
                    )
                for chunk in answer.audio():
                    self._buffer.put(self._utterance, chunk)
            finally:
                self._buffer.close()
            playing.result()
        if until := self._utterance.plays_until:
            turn.mark("playback_stop", ago_ms=1000 * (time.perf_counter() - until))
            turn.set(gaps=len(self._utterance.gaps_ms), gap_ms=round(sum(self._utterance.gaps_ms)))
        answer.finish()
        if answer.voices.fallback == "text":
            turn.mark("text_shown")

    def is_fully_synthesised(self) -> bool:
        return bool(self._answer and self._answer.is_done())

    def stop(self) -> None:
        self._buffer.interrupt(empty=self._levers.empty_on_barge_in)
        if self._answer:
            self._answer.cancel()
        if not self._is_answering:
            self._asr.finish()

    def _starts_playing(self) -> None:
        self._turn.mark("playback_start")
        self.is_playing.set()

    def _feed_asr(self) -> None:
        self._asr.feed(self._audio_for_asr)
        self._audio_for_asr = self._audio_for_asr[:0]

    def _discard_answer(self) -> None:
        if self._answer:
            self._answer.discard()
            self._answer = None
