"""OpenTelemetry tracing for voice agents: how long the caller waited, and why."""

from typing import TYPE_CHECKING

from otelvoice import _checkout  # noqa: F401
from otelvoice._support.version import VERSION as __version__

if TYPE_CHECKING:
    from otelvoice._public import (
        Stage,
        Turn,
        configure,
        dropped,
        instrument,
        shutdown,
        start_turn,
        turn,
    )

__all__ = [
    "Stage",
    "Turn",
    "__version__",
    "configure",
    "dropped",
    "instrument",
    "shutdown",
    "start_turn",
    "turn",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The first use of any name loads them all. The analysis commands never need them."""
        if name == "exporters":
            return __import__(f"{__name__}.{name}", fromlist=["__name__"])
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from otelvoice import _public

        globals().update({each: getattr(_public, each) for each in _public.__all__})
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
