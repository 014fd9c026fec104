"""A query string, which takes what the commands take as flags, and the links that change it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from otelvoice._support.errors import UserError
from otelvoice.analysis._results.calls import Paging
from otelvoice.analysis._turns.search import Search
from otelvoice.analysis._turns.selection import Selection

SELECTION = ("where", "since", "until")
LISTING = ("search", "sort", "order", "page", "limit")
_MOST_PARAMETERS = 50


@dataclass(frozen=True)
class Parameters:
    pairs: tuple[tuple[str, str], ...]
    unknown: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, query: QueryParams, known: Collection[str]) -> "Parameters":
        pairs = list(dict.fromkeys((k, v) for k, v in query.multi_items() if v.strip()))
        if len(pairs) > _MOST_PARAMETERS:
            raise UserError(f"a request may have {_MOST_PARAMETERS} parameters")
        return cls(
            *(tuple(p for p in pairs if (p[0] in known) == is_known) for is_known in (True, False))
        )

    @classmethod
    def strict(cls, query: QueryParams, known: Collection[str]) -> "Parameters":
        for unknown in query.keys() - set(known):  # to ignore it would pass for a filter
            raise UserError(f"{unknown!r} is not a parameter: they are {', '.join(known)}")
        return cls.of(query, known)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.pairs)

    def get(self, name: str) -> str | None:
        return next(reversed(self.all(name)), None)

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    def number(self, name: str, default: int) -> int:
        text = (self.get(name) or str(default)).strip()
        if not (text.isascii() and text.isdigit() and 0 < len(text) < 10 and int(text)):
            raise UserError(f"{name} must be a whole number from 1, not {text!r}")
        return int(text)

    def selection(self, default_since: str | None = None) -> Selection:
        since, until = self.get("since"), self.get("until")
        since = since or (None if until else default_since)
        return Selection.of(self.all("where"), None if since == "all" else since, until)

    def by(self) -> list[str]:
        keys = (key.strip() for given in self.all("by") for key in given.split(","))
        return list(dict.fromkeys(filter(None, keys)))

    def search(self) -> Search | None:
        return Search(text.strip()) if (text := self.get("search")) else None

    def paging(self, size: int) -> Paging:
        if (order := self.get("order") or "desc") not in ("asc", "desc"):
            raise UserError(f"order must be asc or desc, not {order!r}")
        page, size = self.number("page", 1), self.number("limit", size)
        return Paging(self.get("sort") or "start", order == "desc", page, size)

    def only(self, *names: str) -> "Parameters":
        return Parameters(tuple(pair for pair in self.pairs if pair[0] in names))

    def changed(self, **values: object) -> "Parameters":
        """None removes a parameter. Any change but of the page goes back to the first page."""
        kept = (pair for pair in self.pairs if pair[0] not in (*values, "page"))
        return Parameters((*kept, *((k, str(v)) for k, v in values.items() if v is not None)))

    def with_label(self, key: str, value: str) -> "Parameters":
        others = (p for p in self.changed() if p[0] != "where" or not p[1].startswith(f"{key}="))
        return Parameters((*others, ("where", f"{key}={value}")))

    def without(self, name: str, value: str) -> "Parameters":
        return Parameters(tuple(pair for pair in self.changed() if pair != (name, value)))

    def url(self, path: str) -> str:
        """Relative, so that the pages work under any prefix behind a proxy."""
        query = urlencode(self.pairs, safe=":", errors="replace")
        return f"./{path}" + f"?{query}" * bool(query)
