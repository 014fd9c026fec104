"""What a dialect keeps of a span, said so that a reader can fetch just that, for many at once."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from otelvoice._model.span import Span

# Not attributes: a reading that lists one of these is given that part of the span.
RESOURCE, EVENTS = "\0resource", "\0events"


class Reading(NamedTuple):
    """One value, made from the values of `keys`. It is kept unless it is false or empty."""

    name: str | None  # with None, `make` gives several values, by name
    keys: tuple[str, ...]
    make: Callable[..., Any] | None = None


def always(name: str) -> Reading:
    return Reading(name, (RESOURCE,), lambda _: True)


class Keys:
    """Makes the readings of spans that have these keys. None stands for one that cannot be made."""

    def __init__(self, keys: Collection[str], events: Collection[str]) -> None:
        self.all, self.events = keys, events  # the names of its events
        self._known = {*keys, RESOURCE}

    def first(
        self, name: str, *keys: str, make: Callable[[Any], Any] | None = None
    ) -> Reading | None:
        """Of the first of `keys` that the span has."""
        return next((Reading(name, (key,), make) for key in keys if key in self._known), None)

    def every(self, name: str | None, *keys: str, make: Callable[..., Any]) -> Reading | None:
        """Of those of `keys` that the span has, if it has any besides `RESOURCE`."""
        found = tuple(key for key in keys if key in self._known)
        return Reading(name, found, make) if set(found) - {RESOURCE} else None

    def flag(self, name: str, key: str) -> Reading | None:
        return always(name) if key in self._known else None

    def mapping(self, name: str, keys: Iterable[str]) -> Reading | None:
        keys = tuple(keys)
        return self.every(name, *keys, make=lambda *values: dict(zip(keys, values, strict=True)))

    def labels(self, not_starting: tuple[str, ...]) -> Reading | None:
        return self.mapping("labels", (k for k in self.all if not k.startswith(not_starting)))


def values_of(span: Span, readings: Sequence[Reading]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    attributes = span.attributes
    for name, keys, make in readings:
        if len(keys) == 1 and keys[0] in attributes:
            value = make(attributes[keys[0]]) if make else attributes[keys[0]]
        else:
            parts = {RESOURCE: span.resource, EVENTS: span.events}
            given = [parts[key] if key in parts else attributes[key] for key in keys]
            value = make(*given) if make else given[0]
        if value:
            if name:
                values[name] = value
            else:
                values |= value
    return values
