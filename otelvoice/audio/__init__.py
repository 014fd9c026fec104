"""Listens to a caller's audio as it comes. Needs the `audio` extra; see docs/guides/endpoint.md."""

from otelvoice._support.extras import needs_extra

with needs_extra("audio"):
    from otelvoice.audio._endpointer import Endpointer

__all__ = ["Endpointer"]
