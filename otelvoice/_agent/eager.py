"""One exchange of the eager agent. It starts on its answer during the silence gap."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from otelvoice import Turn
from otelvoice._agent.interfaces import Audio
from otelvoice._agent.levers import AgentResources, Levers
from otelvoice._agent.playback import PlaybackBuffer, Speaker, Utterance
from otelvoice._agent.speculative_reply import SpeculativeReply
from otelvoice._agent.turn_taking import SPEECH_IS_NOTICED_MS, TurnTaking, is_only_an_opening


class Exchange:
    def __init__(
        self,
        turn: Turn,
        resources: AgentResources,
        levers: Levers,
        speaker: Speaker,
        turn_taking: TurnTaking | None = None,
        *,
        sends_ahead_s: float = 0,
    ) -> None:
        """The exchanges of a call share `turn_taking`. `sends_ahead_s` is for a remote speaker."""
        self._turn, self._resources, self._levers = turn, resources, levers
        self._turn_taking = turn_taking or TurnTaking(levers.gap_ms)
        self._buffer = PlaybackBuffer(speaker, resources.voices[0].rate, levers.buffer_ms)
        self._sends_ahead_s = sends_ahead_s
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
                self.give_way()
            return False
        if not self._turn_taking.is_pausing:
            self._partial_text = None
            self._discard_answer()  # the caller went on
        elif self._partial_text is None:
            with self._turn.stage("asr.partial"):
                self._partial_text = self._transcribe()
            # Even after "my" or "and", since that word may have been misheard.
            if self._levers.speculate and not is_only_an_opening(self._partial_text):
                self._answer = SpeculativeReply(
                    self._partial_text, self._turn, self._resources, self._levers
                )
        return self._turn_taking.is_over(self._partial_text or "")

    def give_way(self) -> None:
        """The caller has spoken over the answer, or before it."""
        name = "barge_in" if self.is_playing.is_set() else "gave_up"
        self._turn.mark(name, ago_ms=SPEECH_IS_NOTICED_MS, estimated=True)
        if self._sends_ahead_s and self.is_playing.is_set():  # what was sent ahead is cleared
            self._turn.mark("playback_stop", estimated=True)
        self.stop()

    def hang_up(self) -> None:
        if not self.is_playing.is_set():
            self._turn.mark("gave_up")
        self.stop()

    def start_answer(self) -> None:
        """Call this at the endpoint."""
        self._is_answering = True
        with self._turn.stage("asr_final"):
            transcript = self._partial_text if self._levers.one_pass_asr else None
            transcript = self._transcribe() if transcript is None else transcript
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
            playing = sound_card.submit(self._buffer.run, ahead_s=self._sends_ahead_s)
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
            ago_ms = 1000 * (time.perf_counter() - until)
            turn.mark("playback_stop", ago_ms=ago_ms, estimated=bool(self._sends_ahead_s))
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

    def _starts_playing(self) -> None:
        self._turn.mark("playback_start", estimated=bool(self._sends_ahead_s))
        self.is_playing.set()
        self._turn_taking.forget()

    def _transcribe(self) -> str:
        return self._resources.asr.transcribe(self._turn_taking.utterance())

    def _discard_answer(self) -> None:
        if self._answer:
            self._answer.discard()
            self._answer = None
