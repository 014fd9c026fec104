class Refused(Exception):
    """A request that gets this HTTP status, and the reason."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status

    @property
    def headers(self) -> dict[str, str]:
        return {"Retry-After": "2"} if self.status in (429, 503) else {}
