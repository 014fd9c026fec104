from time import perf_counter_ns as perf_counter_ns
from time import time_ns


class Clock:
    """Unix nanoseconds that no step of the wall clock can move: it is read once, at the start."""

    __slots__ = ("offset",)

    def __init__(self) -> None:
        self.offset = time_ns() - perf_counter_ns()

    def now(self) -> int:
        return self.offset + perf_counter_ns()
