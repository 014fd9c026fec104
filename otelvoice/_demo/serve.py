"""The eager agent on a websocket, as Twilio's media streams would reach it."""

import json
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.sync import server

import otelvoice
from otelvoice._agent.conversation import Conversation
from otelvoice._agent.interfaces import RATE, Audio, Synthesiser
from otelvoice._agent.levers import AgentResources
from otelvoice._caller.transports.codecs import Decoder, to_base64
from otelvoice._support.errors import UserError

_PHONE_RATE, _FRAME = 8_000, RATE // 50
_FULL_SCALE = 32_767
_MOST_CALLS = 32
_LONGEST_QUIET_S = 60  # with no message at all; a phone line sends its silence too
_GREETING = "Hello. How can I help?"


def claim_port(port: int) -> socket.socket:
    """Before the models load, so that a busy port is found at once. It does not listen yet."""
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind(("127.0.0.1", port))
    except OSError as error:
        listener.close()
        raise UserError(f"cannot use port {port}: {error.strerror}. Try another --port") from None
    return listener


def serve(
    listener: socket.socket, resources: AgentResources, out: Path | None, say: Callable[[str], None]
) -> None:
    resources = replace(resources, voices=tuple(map(_PhoneVoice, resources.voices)))
    greeting, lines = resources.voices[0].synthesise(_GREETING), threading.Semaphore(_MOST_CALLS)
    otelvoice.configure(out, service="bicycle-shop", transcripts=True)

    def answer(connection: server.ServerConnection) -> None:
        if not lines.acquire(blocking=False):
            return connection.close(CloseCode.TRY_AGAIN_LATER, f"all {_MOST_CALLS} lines are busy")
        try:
            _PhoneCall(connection, resources).run(greeting)
        except (ValueError, LookupError, TypeError, RecursionError):
            connection.close(CloseCode.UNSUPPORTED_DATA, "this agent speaks Twilio's media streams")
        except (ConnectionClosed, TimeoutError):
            pass
        finally:
            lines.release()

    listener.listen()
    url = f"ws://127.0.0.1:{listener.getsockname()[1]}"
    say(f"the agent is listening. To phone it, run: otelvoice call {url} --out run")
    phones = server.serve(answer, sock=listener, compression=None)
    # Each call's thread takes after the one that accepts it, and must not hold up Ctrl-C.
    accepting = threading.Thread(target=phones.serve_forever, daemon=True)
    accepting.start()
    while accepting.is_alive():
        accepting.join(0.5)


class _PhoneVoice:
    """Resamples each chunk whole, which adds none of a streaming resampler's delay."""

    rate = _PHONE_RATE

    def __init__(self, voice: Synthesiser) -> None:
        self._voice, self.name = voice, voice.name

    def synthesise(self, text: str) -> Audio:
        audio: Audio = soxr.resample(self._voice.synthesise(text), self._voice.rate, self.rate)
        return audio


class _PhoneCall:
    def __init__(self, connection: server.ServerConnection, resources: AgentResources) -> None:
        self._connection, self._resources = connection, resources
        self._stream_id = ""
        self._decoder = Decoder()
        # The better resamplers hold audio back, which the caller would wait through.
        self._resampler = soxr.ResampleStream(_PHONE_RATE, RATE, 1, quality="QQ")

    def run(self, greeting: Audio) -> None:
        while (message := self._receive())["event"] != "start":
            pass
        self._stream_id, call_id = message["start"]["streamSid"], message["start"]["callSid"]
        conversation = Conversation(call_id, self._resources, self._play, self._clear)
        self._play(greeting, 0)
        try:
            while (message := self._receive())["event"] != "stop":
                if message["event"] == "media":
                    audio = self._audio_in(message["media"]["payload"])
                    for start in range(0, len(audio), 2 * _FRAME):
                        conversation.hear(audio[start : start + 2 * _FRAME])
        finally:
            conversation.hang_up()

    def _receive(self) -> Any:
        return json.loads(self._connection.recv(_LONGEST_QUIET_S))

    def _audio_in(self, payload: str) -> Audio:
        samples = np.frombuffer(self._decoder.from_base64(payload, "mulaw"), "<i2")
        audio: Audio = self._resampler.resample_chunk(samples.astype(np.float32) / _FULL_SCALE)
        return audio

    def _play(self, audio: Audio, _: float) -> None:
        pcm = (np.clip(audio, -1, 1) * _FULL_SCALE).astype("<i2").tobytes()
        self._send("media", media={"payload": to_base64(pcm, "mulaw")})

    def _clear(self) -> None:
        self._send("clear")

    def _send(self, event: str, **fields: object) -> None:
        with suppress(ConnectionClosed):  # `run` finds that out too
            message = {"event": event, "streamSid": self._stream_id, **fields}
            self._connection.send(json.dumps(message))
