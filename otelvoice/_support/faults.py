"""A fault in tracing is counted and logged, and never raised into the app."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from otelvoice._support.losses import count_dropped, warn_once
from otelvoice._support.settings import settings

P = ParamSpec("P")


def report_fault(where: str, error: Exception) -> None:
    if settings.raise_faults:
        raise error
    count_dropped("calls")
    warn_once(where, f"{where} was not recorded: {type(error).__name__}: {error}")


def never_raises(method: Callable[P, None]) -> Callable[P, None]:
    @wraps(method)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            method(*args, **kwargs)
        except Exception as error:
            report_fault(method.__qualname__, error)

    return guarded
