"""A whole call to the eager agent: one exchange, and one traced turn, for each thing said."""

import logging
import threading
from collections.abc import Callable

import otelvoice
from otelvoice._agent.eager import Exchange
from otelvoice._agent.interfaces import Audio
from otelvoice._agent.levers import AgentResources, Levers
from otelvoice._agent.playback import Speaker
from otelvoice._agent.turn_taking import TurnTaking

_SENDS_AHEAD_S = 0.1  # so that the caller hears no gap when this machine is busy


class Conversation:
    """`silence` drops the audio that `speaker` was given and has not played yet."""

    def __init__(
        self, call_id: str, resources: AgentResources, speaker: Speaker, silence: Callable[[], None]
    ) -> None:
        self._call_id, self._resources, self._levers = call_id, resources, Levers()
        self._speaker, self._silence = speaker, silence
        self._turn_taking = TurnTaking(self._levers.gap_ms)
        self._listening: tuple[otelvoice.Turn, Exchange] | None = None
        self._answering: tuple[threading.Thread, Exchange] | None = None

    def hear(self, audio: Audio) -> None:
        if self._listening is None:
            self._turn_taking.hear(audio)
            if self._turn_taking.is_speaking:
                self._stop_answering()
                self._begin_turn()
        elif self._listening[1].hear(audio):
            (turn, exchange), self._listening = self._listening, None
            turn.endpoint(silence_ms=self._turn_taking.ms_since_speech())
            exchange.start_answer()
            thread = threading.Thread(target=self._speak, args=(turn, exchange), daemon=True)
            self._answering = thread, exchange
            thread.start()

    def hang_up(self) -> None:
        if self._listening:
            turn, exchange = self._listening
            exchange.stop()
            turn.mark("speech_end", estimated=True)
            turn.mark("gave_up")
            turn.end()
        elif self._answering:
            self._answering[1].hang_up()
            self._answering[0].join()

    def _begin_turn(self) -> None:
        resources = self._resources
        turn = otelvoice.start_turn(
            conversation=self._call_id, language=resources.language, mode="eager"
        )
        exchange = Exchange(
            turn,
            resources,
            self._levers,
            self._speaker,
            self._turn_taking,
            sends_ahead_s=_SENDS_AHEAD_S,
        )
        self._listening = turn, exchange

    def _stop_answering(self) -> None:
        if self._answering and self._answering[0].is_alive():
            self._answering[1].give_way()
        self._answering = None
        self._silence()

    def _speak(self, turn: otelvoice.Turn, exchange: Exchange) -> None:
        try:
            with turn:
                exchange.speak()
        except Exception as error:  # such as an LLM server that is down; the call goes on
            self._turn_taking.forget()
            logging.getLogger("otelvoice").warning("otelvoice: the agent had no answer: %s", error)
