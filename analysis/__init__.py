"""The command line's analysis, for notebooks and scripts. docs/guides/python.md describes it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otelvoice._support.errors import UserError
    from otelvoice.analysis._api import check, compare, explain, records, report, table, whatif

__all__ = ["UserError", "check", "compare", "explain", "records", "report", "table", "whatif"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """On first use, so that a command loads only the analysis that it runs."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}._api"), name)

    def __dir__() -> list[str]:
        return __all__
