"""What the bots and their providers can be set to. Times are in ms, unless a name ends in _s."""

import json
import os
import uuid
from dataclasses import asdict, dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Knobs:
    # The providers
    stt: int = 100
    llm: int = 300
    token: int = 30
    cold: int = 0  # added to a call's first request to the LLM
    growth: int = 0  # added for each earlier exchange in the prompt
    failure: int = 0  # how long every other request to the LLM takes to fail
    tts: int = 150
    tts_speed: float = 20  # against real time
    leading_silence: int = 0
    # The bot
    vad_silence_s: float | None = None
    turn_delay_s: float | None = None
    stt_timeout_s: float | None = None  # Pipecat's, for an STT that never says that it is done
    preemptive: bool = True
    short_first_sentence: bool = True
    tts_socket: bool = False
    by_token: bool = False
    chunk_s: float | None = None
    trims_silence: bool = False
    warms_up: bool = False
    trims_history: bool = False
    retrieval: int = 0
    blocking: int = 0
    tool: int = 0

    @classmethod
    def given(cls):
        return cls(**json.loads(os.environ["KNOBS"]))

    @property
    def prompt(self):
        return "You answer a shop's phone." + " Open with one word." * self.short_first_sentence

    def url(self):
        """For one call. The providers take their knobs from it."""
        knobs = quote(json.dumps(asdict(self), separators=",:"), safe="")
        return f"http://127.0.0.1:{os.environ['PROVIDERS_PORT']}/{uuid.uuid4()}/{knobs}/v1"
