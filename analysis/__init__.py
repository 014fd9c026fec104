"""The command line's analysis, for notebooks and scripts. docs/guides/python.md describes it."""

from otelvoice._support.errors import UserError
from otelvoice.analysis._api import check, compare, explain, records, report, table, whatif

__all__ = ["UserError", "check", "compare", "explain", "records", "report", "table", "whatif"]
