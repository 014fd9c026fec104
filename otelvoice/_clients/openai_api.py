"""A client for any server with OpenAI's chat or speech API."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2

from otelvoice._support.errors import UserError

CONNECT_TIMEOUT_S = 5.0
READ_TIMEOUT_S = 60.0
ANSWER_TIMEOUT_S = 120.0  # for a whole reply, since keep-alives restart the read timeout


class RemoteModel:
    def __init__(self, url: str, model: str | None = None, timeout_s: float | None = None) -> None:
        self._timeout = httpx2.Timeout(timeout_s or READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
        self._answer_timeout_s = timeout_s or ANSWER_TIMEOUT_S
        self._base = _api_base(url)
        self._tls = httpx2.create_ssl_context()  # slow to make, so all requests share one
        key = os.environ.get("OTELVOICE_LLM_API_KEY")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._options: dict[str, Any] = {}
        with self._request("GET", "models") as response:
            # Turn off llama.cpp's prompt cache, so that modes compare fairly.
            if "llama.cpp" in response.headers.get("Server", ""):
                self._options["cache_prompt"] = False
            self.name = model or _first_model(response)

    def stream(self, messages: list[dict[str, str]], max_tokens: int) -> Iterator[str]:
        return self.stream_on_demand(messages, max_tokens, 0)

    def stream_on_demand(
        self, messages: list[dict[str, str]], max_tokens: int, fixed: int
    ) -> Iterator[str]:
        body = {
            "model": self.name,
            "messages": messages,
            "max_tokens": max_tokens,
            "temperature": 0,
            "stop": ["\n"],
            "stream": True,
            **({} if fixed else self._options),
        }
        with self._request("POST", "chat/completions", body) as response:
            # A new response around the body applies our deadline, and accepts any content type.
            headers = {"Content-Type": "text/event-stream; charset=utf-8-sig"}
            chunks, request = self._body_of(response), response.request
            events = httpx2.Response(200, headers=headers, content=chunks, request=request)
            yield from _answer(httpx2.EventSource(events))

    def speak(self, text: str, voice: str) -> Iterator[bytes]:
        body = {"model": self.name, "input": text, "voice": voice, "response_format": "pcm"}
        with self._request("POST", "audio/speech", body) as response:
            yield from self._body_of(response)

    def _body_of(self, response: httpx2.Response) -> Iterator[bytes]:
        if not response.is_success:
            said = next(response.iter_bytes(200), b"").decode(errors="replace")
            raise ValueError(f"it answered {response.status_code}: {said}")
        deadline = time.monotonic() + self._answer_timeout_s
        for chunk in response.iter_bytes():
            if time.monotonic() > deadline:
                raise TimeoutError
            yield chunk

    @contextmanager
    def _request(self, method: str, path: str, body: object = None) -> Iterator[httpx2.Response]:
        """Each has a new connection, since llama-server closes one after a streamed reply."""
        server = f"the server at {self._base.rpartition('@')[2]}"  # without a password
        try:
            with httpx2.stream(
                method,
                f"{self._base}/{path}",
                json=body,
                headers=self._headers,
                timeout=self._timeout,
                verify=self._tls,
                follow_redirects=True,
            ) as response:
                yield response
        except (httpx2.TimeoutException, TimeoutError) as error:
            raise UserError(f"{server} timed out") from error
        except httpx2.ConnectError as error:
            raise UserError(f"cannot connect to {server}") from error
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise UserError(f"{server} failed: {error}") from error


def _api_base(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_url = False
    if not is_url:
        raise UserError(f"a server's URL must look like http://127.0.0.1:8080/v1, not {url!r}")
    base = url.rstrip("/").removesuffix("/chat/completions").removesuffix("/audio/speech")
    return base if parts.path.strip("/") else f"{base}/v1"


def _first_model(response: httpx2.Response) -> str:
    try:
        return str(json.loads(response.read())["data"][0]["id"])
    except (ValueError, LookupError, TypeError):
        return "default"  # a server with only one model accepts any name


def _answer(events: Iterable[httpx2.ServerSentEvent]) -> Iterator[str]:
    """Role-only, keep-alive, reasoning and usage chunks are not tokens of the answer."""
    finished = False
    for event in events:
        kind, data = event.event, event.data
        if data.strip() == "[DONE]":
            return
        if kind not in ("message", "error") or not data.strip():
            continue
        chunk = json.loads(data) if kind == "message" else None
        if not isinstance(chunk, dict) or chunk.get("error"):
            raise ValueError(f"it sent {data[:200]}")
        for choice in chunk.get("choices") or ():
            finished = finished or bool(choice.get("finish_reason"))
            if text := (choice.get("delta") or {}).get("content"):
                yield text
    if not finished:
        raise ValueError("its reply is not a complete stream of server-sent events")
