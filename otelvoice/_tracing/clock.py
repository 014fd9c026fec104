from time import perf_counter_ns, time_ns


class Clock:
    """Unix nanoseconds that no step of the wall clock can move: it is read once, at the start."""

    __slots__ = ("_offset",)

    def __init__(self) -> None:
        self._offset = time_ns() - perf_counter_ns()

    def now(self) -> int:
        return self._offset + perf_counter_ns()
