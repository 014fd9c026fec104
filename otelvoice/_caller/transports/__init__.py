"""The protocols. Each is a module that defines `TRANSPORT`, loaded only when it is used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otelvoice._caller.transports.base import Transport

PROTOCOLS = (
    "twilio",
    "telnyx",
    "plivo",
    "pipecat",
    "webrtc",
    "realtime",
    "livekit",
    "pcm",
)


def transport_class(protocol: str) -> "type[Transport]":
    found: type[Transport] = import_module(f"{__name__}.{protocol}").TRANSPORT
    return found
