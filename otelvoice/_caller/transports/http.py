"""The HTTP client that websockets and WebRTC's offers go through, and its errors in words."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import aiohttp

from otelvoice._caller.errors import CallFailed, NotListening
from otelvoice._caller.transports.base import CONNECT_TIMEOUT_S, Address, Transport

_ADVICE = {
    401: "Give a token in OTELVOICE_CALL_TOKEN, or with --header",
    403: "Check the URL's path, and any token that the agent needs",
    404: "Check the URL's path",
}
_AGENT_IS_DOWN = (502, 503, 504)  # from a proxy in front of it


class HttpTransport(Transport):
    @classmethod
    @asynccontextmanager
    async def prepare(cls, address: Address) -> AsyncIterator[object]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),  # each call is a new caller
        ) as session:
            yield session

    @property
    def session(self) -> aiohttp.ClientSession:
        assert isinstance(self.shared, aiohttp.ClientSession)
        return self.shared

    @contextmanager
    def explaining(self, expected: str) -> Iterator[None]:
        """aiohttp's own messages have the whole URL in them, with any token."""
        host = self.address.host
        try:
            yield
        except aiohttp.ClientSSLError as error:
            reason = getattr(error.os_error, "verify_message", None) or "is it ws://, not wss://?"
            raise CallFailed(f"cannot make a secure connection to {host}: {reason}") from None
        except aiohttp.ClientConnectorError as error:
            if isinstance(error.os_error, socket.gaierror):
                raise CallFailed(f"cannot connect to {host}: no such host") from None
            reason = os.strerror(error.errno).lower() if error.errno else "connection refused"
            raise NotListening(
                f"cannot connect to {host}: {reason}. Is the agent running?"
            ) from None
        except aiohttp.ClientResponseError as error:
            kind = NotListening if error.status in _AGENT_IS_DOWN else CallFailed
            advice = _ADVICE.get(error.status, "Check the URL and --protocol")
            answer = f"HTTP {error.status}" if error.headers else "something other than HTTP"
            raise kind(f"{host} answered with {answer}, and not {expected}. {advice}") from None
        except asyncio.TimeoutError:
            raise CallFailed(f"{host} did not answer within {CONNECT_TIMEOUT_S} s") from None
        except aiohttp.ClientConnectionError:
            raise NotListening(f"{host} closed the connection without {expected}") from None
        except (aiohttp.ClientError, ValueError):
            raise CallFailed(f"cannot call {host}: the URL or a header is not valid") from None
