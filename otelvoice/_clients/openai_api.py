"""Any server with OpenAI's chat or speech API."""

import json
import os
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from otelvoice._clients import sse
from otelvoice._support.errors import UserError

CONNECT_TIMEOUT_S = 5.0
READ_TIMEOUT_S = 60.0
ANSWER_TIMEOUT_S = 120.0  # keep-alives would put off the read timeout for ever


class RemoteModel:
    def __init__(self, url: str, model: str | None = None, timeout_s: float | None = None) -> None:
        self._read_timeout_s = timeout_s or READ_TIMEOUT_S
        self._answer_timeout_s = timeout_s or ANSWER_TIMEOUT_S
        self._base = _api_base(url)
        self._shown = self._base.rpartition("@")[2]  # without a password
        key = os.environ.get("OTELVOICE_LLM_API_KEY")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._options: dict[str, Any] = {}
        with self._clear_errors(), self._request("GET", "models") as response:
            # It would remember a prompt from one mode to the next, and so favour the second.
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
        with self._clear_errors(), closing(self._post("chat/completions", body)) as chunks:
            yield from _answer(sse.events(chunks))

    def speak(self, text: str, voice: str) -> Iterator[bytes]:
        body = {"model": self.name, "input": text, "voice": voice, "response_format": "pcm"}
        with self._clear_errors():
            yield from self._post("audio/speech", body)

    def _post(self, path: str, body: object) -> Generator[bytes, None, None]:
        with self._request("POST", path, body) as response:
            if not response.ok:
                said = response.raw.read(200, decode_content=True).decode(errors="replace")
                raise ValueError(f"it answered {response.status_code}: {said}")
            # `iter_content` would wait for a full buffer, and so delay the first token.
            deadline = time.monotonic() + self._answer_timeout_s
            while chunk := response.raw.read1(2**16, decode_content=True):
                if time.monotonic() > deadline:
                    raise TimeoutError
                yield chunk

    def _request(self, method: str, path: str, body: object = None) -> requests.Response:
        # No session: llama-server closes a kept-alive connection after a streamed reply.
        return requests.request(
            method,
            f"{self._base}/{path}",
            json=body,
            headers=self._headers,
            stream=True,
            timeout=(CONNECT_TIMEOUT_S, self._read_timeout_s),
        )

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (requests.Timeout, urllib3.exceptions.TimeoutError, TimeoutError) as error:
            raise UserError(f"the server at {self._shown} timed out") from error
        except requests.ConnectionError as error:
            raise UserError(f"cannot connect to the server at {self._shown}") from error
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            raise UserError(f"the server at {self._shown} failed: {error}") from error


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


def _first_model(response: requests.Response) -> str:
    try:
        return str(response.json()["data"][0]["id"])
    except (ValueError, LookupError, TypeError):
        return "default"  # a server with one model takes any name; another will say so


def _answer(events: Iterator[tuple[str, str]]) -> Iterator[str]:
    """Role-only, keep-alive, reasoning and usage chunks are not tokens of the answer."""
    finished = False
    for kind, data in events:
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
