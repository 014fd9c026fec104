"""One exchange of the eager agent. It starts on its answer while it waits out the silence."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from otelvoice import Turn
from otelvoice._agent.draft import Draft
from otelvoice._agent.levers import Kit, Levers
from otelvoice._agent.parts import RATE, Audio
from otelvoice._agent.playback import PlaybackBuffer, Speaker, Utterance
from otelvoice._agent.turn_taking import TurnTaking, sounds_unfinished

_ASR_BLOCK = RATE // 10


class Exchange:
    def __init__(self, turn: Turn, kit: Kit, levers: Levers, speaker: Speaker) -> None:
        self._turn, self._kit, self._levers = turn, kit, levers
        self._asr = kit.one_pass_asr if levers.one_pass_asr else kit.two_pass_asr
        self._caller = TurnTaking(levers.gap_ms)
        self._buffer = PlaybackBuffer(speaker, kit.voices[0].rate, levers.buffer_ms)
        self._unheard: Audio = np.zeros(0, np.float32)
        self._draft: Draft | None = None
        self._guess: str | None = None  # the transcript, as of the present pause
        self._is_answering = False
        self.is_playing = threading.Event()
        self._reply = Utterance(on_start=self._starts_playing)

    def hear(self, audio: Audio) -> bool:
        """Take the caller's next frame. True at the endpoint."""
        self._caller.hear(audio)
        if self._is_answering:
            if self._caller.is_speaking:
                self._turn.mark("barge_in" if self.is_playing.is_set() else "gave_up")
                self.stop()
            return False
        self._unheard = np.append(self._unheard, audio)
        if not self._caller.is_pausing:
            self._guess = None
            self._discard_draft()  # the caller went on
            if len(self._unheard) >= _ASR_BLOCK:
                self._feed_asr()
        elif self._guess is None:
            # The rest of the pause is held back, so that the ASR leaves the cores to the LLM.
            with self._turn.stage("asr.partial"):
                self._feed_asr()
                self._guess = self._asr.partial()
            if self._levers.speculate and not sounds_unfinished(self._guess):
                self._draft = Draft(self._guess, self._turn, self._kit, self._levers)
        return self._caller.is_over(self._guess or "")

    def take_the_floor(self) -> None:
        """Call this at the endpoint."""
        self._is_answering = True
        with self._turn.stage("asr_final"):
            transcript = self._asr.finish()
        self._turn.transcript(transcript)
        if self._draft is None or self._draft.transcript != transcript:
            self._discard_draft()
            self._draft = Draft(transcript, self._turn, self._kit, self._levers)

    def speak(self) -> None:
        """Then this, on another thread than `hear`. It returns when the agent is silent again."""
        draft, turn = self._draft, self._turn
        assert draft
        assert self._is_answering
        with ThreadPoolExecutor(1) as sound_card:
            playing = sound_card.submit(self._buffer.run)
            try:
                if (after_ms := self._levers.filler_after_ms) is not None:
                    self._kit.filler.cover(turn, self._buffer, after_ms, draft.has_begun.wait)
                for chunk in draft.audio():
                    self._buffer.put(self._reply, chunk)
            finally:
                self._buffer.close()
            playing.result()
        if until := self._reply.plays_until:
            turn.mark("playback_stop", ago_ms=1000 * (time.perf_counter() - until))
            turn.set(gaps=len(self._reply.gaps_ms), gap_ms=round(sum(self._reply.gaps_ms)))
        draft.finish()
        if draft.voices.fallback == "text":
            turn.mark("text_shown")

    def has_made_all(self) -> bool:
        return bool(self._draft and self._draft.is_done())

    def stop(self) -> None:
        self._buffer.interrupt(empty=self._levers.empty_on_barge_in)
        if self._draft:
            self._draft.cancel()
        if not self._is_answering:
            self._asr.finish()

    def _starts_playing(self) -> None:
        self._turn.mark("playback_start")
        self.is_playing.set()

    def _feed_asr(self) -> None:
        self._asr.feed(self._unheard)
        self._unheard = self._unheard[:0]

    def _discard_draft(self) -> None:
        if self._draft:
            self._draft.discard()
            self._draft = None
