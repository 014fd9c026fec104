from collections.abc import Mapping
from typing import Any


class Refused(Exception):
    """A request that gets this HTTP status, and the reason."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status

    @property
    def retry_after_s(self) -> int | None:
        return 2 if self.status in (429, 503) else None

    @property
    def headers(self) -> dict[str, str]:
        return {"Retry-After": str(self.retry_after_s)} if self.retry_after_s else {}


def sender_of(scope: Mapping[str, Any]) -> str:
    """The address of a request's client, for the log."""
    return str((scope.get("client") or ["a sender"])[0])
