"""A client for any server with OpenAI's chat or speech API."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec

from otelvoice._support.errors import UserError

CONNECT_TIMEOUT_S = 5.0
READ_TIMEOUT_S = 60.0
ANSWER_TIMEOUT_S = 120.0  # for a whole reply, since keep-alives restart the read timeout
# OpenAI's reasoning models refuse these. Some other servers know no limit but `max_tokens`.
_DISPENSABLE = {"max_tokens", "temperature", "stop"}


class RemoteModel:
    continues_replies = False  # some servers do, and others begin a new reply

    def __init__(self, url: str, model: str | None = None, timeout_s: float | None = None) -> None:
        self._timeout = httpx2.Timeout(timeout_s or READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
        self._answer_timeout_s = timeout_s or ANSWER_TIMEOUT_S
        self._base = _api_base(url)
        self._tls = httpx2.create_ssl_context()  # slow to make, so all requests share one
        key = os.environ.get("OTELVOICE_LLM_API_KEY")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._options: dict[str, Any] = {}
        self._refused: frozenset[str] = frozenset()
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
        """A model that refuses an option is asked again without it, and never sent it again."""
        while True:
            refused = self._refused
            limit = "max_completion_tokens" if "max_tokens" in refused else "max_tokens"
            options = {limit: max_tokens, "temperature": 0, "stop": ["\n"]}
            options = {name: value for name, value in options.items() if name not in refused}
            body = {"model": self.name, "messages": messages, **options, "stream": True}
            body |= {} if fixed else self._options
            with self._request("POST", "chat/completions", body) as response:
                if response.is_success:
                    # A new response around the body has our deadline, and any content type.
                    headers = {"Content-Type": "text/event-stream; charset=utf-8-sig"}
                    chunks, request = self._body_of(response), response.request
                    events = httpx2.Response(200, headers=headers, content=chunks, request=request)
                    yield from _answer(httpx2.EventSource(events), max_tokens)
                    return
                self._refused |= _refused_options(response, options.keys() & _DISPENSABLE)

    def speak(self, text: str, voice: str) -> Iterator[bytes]:
        body = {"model": self.name, "input": text, "voice": voice, "response_format": "pcm"}
        with self._request("POST", "audio/speech", body) as response:
            yield from self._body_of(response)

    def _body_of(self, response: httpx2.Response) -> Iterator[bytes]:
        if not response.is_success:
            raise _refusal(response, _complaint(response))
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


def _complaint(response: httpx2.Response) -> str:
    return next(response.iter_bytes(2_000), b"").decode(errors="replace")


def _refusal(response: httpx2.Response, complaint: str) -> ValueError:
    return ValueError(f"it answered {response.status_code}: {' '.join(complaint.split())[:300]}")


def _refused_options(response: httpx2.Response, sent: set[str]) -> set[str]:
    """Those of `sent` that an error calls unsupported. Any other error is raised."""
    complaint = _complaint(response)
    is_unsupported = re.search(r"(?i)unsupported|not support|max_completion_tokens", complaint)
    named = sent.intersection(re.findall(r"\w+", complaint))
    if response.status_code in (400, 422) and is_unsupported and named:
        return named
    raise _refusal(response, complaint)


class _Delta(msgspec.Struct):
    content: str | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    error: object = None


def _answer(events: Iterable[httpx2.ServerSentEvent], max_tokens: int) -> Iterator[str]:
    """Role-only, keep-alive, reasoning and usage chunks are not tokens of the answer."""
    finish_reason, has_text = None, False
    for event in events:
        kind, data = event.event, event.data
        if data.strip() == "[DONE]":
            return
        if kind not in ("message", "error") or not data.strip():
            continue
        try:
            chunk = msgspec.convert(json.loads(data), _Chunk) if kind == "message" else None
        except (msgspec.ValidationError, RecursionError):
            chunk = None
        if chunk is None or chunk.error:
            raise ValueError(f"it sent {data[:200]}")
        for choice in chunk.choices or ():
            finish_reason = choice.finish_reason or finish_reason
            if text := choice.delta and choice.delta.content:
                has_text = True
                yield text
            if finish_reason == "length" and not has_text:
                raise ValueError(
                    f"the model spent all {max_tokens:,} tokens on reasoning, and said nothing. "
                    "Use a model that does not reason or, with `load`, raise --max-tokens"
                )
    if not finish_reason:
        raise ValueError("its reply is not a complete stream of server-sent events")
