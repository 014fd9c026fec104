"""A query string, which takes what `otelvoice report` takes as flags."""

from starlette.datastructures import QueryParams

from otelvoice._support.errors import UserError
from otelvoice.analysis._turns.selection import Selection

_KNOWN = ("where", "since", "until", "by")


def selection_in(parameters: QueryParams) -> Selection:
    for unknown in parameters.keys() - set(_KNOWN):  # to ignore it would pass for a filter
        raise UserError(f"{unknown!r} is not a parameter: they are {', '.join(_KNOWN)}")
    where = [condition for condition in parameters.getlist("where") if condition.strip()]
    return Selection.of(where, parameters.get("since"), parameters.get("until"))


def keys_in(parameters: QueryParams) -> list[str]:
    keys = (key.strip() for given in parameters.getlist("by") for key in given.split(","))
    return list(filter(None, keys))
