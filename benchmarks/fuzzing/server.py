"""The bodies that the server takes. What it accepts must be readable from its store."""

import contextlib
from itertools import product

from fuzzing.files import seeds  # noqa: F401
from otelvoice._server.receive.accept import accept
from otelvoice._server.receive.decompress import COMPRESSIONS, decompress
from otelvoice._server.receive.signals import SIGNALS, TRACES
from otelvoice._server.refusal import Refused
from otelvoice._server.store.folder import spans_in
from otelvoice._server.store.log import Encoding


def one_input(data):
    for compression in COMPRESSIONS:
        with contextlib.suppress(Refused):
            decompress(data, compression)
    for signal, encoding in product(SIGNALS, (Encoding.PROTOBUF, Encoding.JSON)):
        with contextlib.suppress(Refused):
            accepted = accept(signal, data, encoding)
            if signal is TRACES and accepted.spans:
                assert len(spans_in(accepted.message, encoding)) == accepted.spans
