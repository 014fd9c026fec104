"""What every protocol does for a call: connect, send audio, play what comes, and hang up."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit

from otelvoice._caller.earpiece import HIGHEST_RATE, LOWEST_RATE, Earpiece
from otelvoice._caller.errors import CallFailed
from otelvoice._model.turn import NS_PER_MS
from otelvoice._support.errors import UserError
from otelvoice._tracing.clock import Clock

SLIP = 15 * NS_PER_MS  # a frame that is later than this makes the turn's wait doubtful
CONNECT_TIMEOUT_S = 20
CALL_ID_HEADER = "X-Otelvoice-Call-Id"

_SHORTEST_SECRET = 6


@dataclass(frozen=True, repr=False)  # its text may hold tokens
class Address:
    """Where the agent is, and what to tell it."""

    url: str
    protocol: str
    headers: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, str] = field(default_factory=dict)
    rate: int | None = None
    codec: str | None = None

    @property
    def host(self) -> str:
        """For messages. The rest of a URL may hold a token."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def without_secrets(self, text: str) -> str:
        parts = urlsplit(self.url)
        given = [*self.headers.values(), *self.parameters.values(), parts.password or ""]
        given += [value for _, value in parse_qsl(parts.query)]
        given += [value.rpartition(" ")[2] for value in self.headers.values()]  # after "Bearer"
        for secret in sorted(given, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text


class Transport(ABC):
    schemes: ClassVar[tuple[str, ...]]  # of its URLs
    usual_rate: ClassVar[int]
    # The first codec is the usual one. Each has the rates that it allows, or None for any.
    codecs: ClassVar[Mapping[str, tuple[int, ...] | None]] = {"pcm": None}
    agent_connects: ClassVar[bool] = False  # then the caller listens, and a process takes one call
    encoder_delay: ClassVar[int] = 0  # how far the audio in a packet lags the frame given, in ns

    def __init__(self, address: Address, earpiece: Earpiece, shared: object, clock: Clock) -> None:
        """`shared` is what `prepare` gave."""
        self.address, self.earpiece, self.shared, self.now = address, earpiece, shared, clock.now
        self.rate = address.rate or self.usual_rate
        self.codec = address.codec or next(iter(self.codecs))
        self.call_id = self.new_call_id()
        self.connected_at = 0
        self.due = 2**63  # when the caller's next frame should go
        self.complaint: str | None = None  # why the call failed, should it bring no audio
        self.why_closed = ""

    @classmethod
    def check(cls, address: Address) -> None:
        protocol, scheme = address.protocol, urlsplit(address.url).scheme
        if scheme not in cls.schemes:
            raise UserError(f"{protocol} needs a URL that starts with {cls.schemes[0]}://")
        codec = address.codec or next(iter(cls.codecs))
        if codec not in cls.codecs:
            raise UserError(f"with {protocol}, --codec must be {' or '.join(cls.codecs)}")
        rate, rates = cls.usual_rate if address.rate is None else address.rate, cls.codecs[codec]
        if rates and rate not in rates:
            raise UserError(f"{protocol} sends {codec} only at {' or '.join(map(str, rates))} Hz")
        if not LOWEST_RATE <= rate <= HIGHEST_RATE or rate % 50:
            raise UserError(f"--rate must be a usual rate, from {LOWEST_RATE} to {HIGHEST_RATE} Hz")

    @classmethod
    @asynccontextmanager
    async def prepare(cls, address: Address) -> AsyncIterator[object]:
        """Whatever all the calls of a run share."""
        yield None

    def new_call_id(self) -> str:
        return str(uuid.uuid4())

    @property
    def url(self) -> str:
        return self.address.url.replace("{call_id}", self.call_id)

    @property
    def headers(self) -> dict[str, str]:
        return {CALL_ID_HEADER: self.call_id, **self.address.headers}

    @property
    def parameters(self) -> dict[str, str]:
        given = self.address.parameters.items()
        return {key: value.replace("{call_id}", self.call_id) for key, value in given}

    @property
    def doubt(self) -> str:
        return f"Is {self.address.protocol} the right --protocol?"

    @property
    def backlog(self) -> int:
        """How long a frame that is sent now will wait on the caller's side."""
        return 0

    def play(self, pcm: bytes, rate: int) -> None:
        if not LOWEST_RATE <= rate <= HIGHEST_RATE:
            limits = f"{LOWEST_RATE:,} to {HIGHEST_RATE:,}"
            raise CallFailed(f"the agent's audio is at {rate:,} Hz, and must be at {limits}")
        now = self.now()
        self.earpiece.play(pcm, rate, now, self.due if now - self.due > SLIP else None)

    @abstractmethod
    async def connect(self) -> None:
        """Sets `connected_at`, or raises `CallFailed`."""

    @abstractmethod
    async def send(self, pcm: bytes) -> None:
        """One frame of 16-bit samples at `rate`. Raises `ConnectionError` if the agent has gone."""

    @abstractmethod
    async def listen(self) -> None:
        """Returns when the agent hangs up."""

    @abstractmethod
    async def hang_up(self) -> None:
        """Also called after `connect` has failed, and after the agent has hung up."""
