from time import perf_counter_ns as perf_counter_ns
from time import time_ns


class Clock:
    """Gives Unix nanoseconds. It reads the wall clock only once, so a step there does no harm."""

    __slots__ = ("offset",)

    def __init__(self) -> None:
        self.offset = time_ns() - perf_counter_ns()

    def now(self) -> int:
        return self.offset + perf_counter_ns()
