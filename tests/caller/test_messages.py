import asyncio

import pytest
from aiohttp import WSMsgType

from otelvoice._caller.earpiece import Earpiece
from otelvoice._caller.transports.base import Address
from otelvoice._caller.transports.twilio import Twilio
from otelvoice._tracing.clock import Clock


@pytest.mark.parametrize(
    "text", ['{"event": "media"}', "[]", '{"a":' + "[" * 100_000], ids=range(3)
)
def test_an_invalid_message_does_not_end_the_call(text):
    class Socket:
        async def receive(self):
            return WSMsgType.TEXT, text, None

    transport = Twilio(Address("", "twilio"), Earpiece(), None, Clock())
    transport.socket = Socket()
    assert asyncio.run(transport.receive())
    assert "a message that is not valid" in transport.complaint
