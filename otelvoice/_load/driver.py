"""Starts turns on a schedule, whether or not the earlier ones have finished."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import otelvoice
from otelvoice._load.targets import Target
from otelvoice._support.errors import UserError

MAX_IN_FLIGHT = 4_000  # each is a thread


@dataclass
class Attempt:
    turn: otelvoice.Turn
    due: float
    late_s: float
    ended: float | None = None
    error: str | None = None
    timed_out: bool = False


def schedule(streams: int, every_s: float, duration_s: float, seed: int) -> list[tuple[float, int]]:
    """Each stream's turn starts at a random moment of each period, so that some overlap."""
    rng = random.Random(seed)
    periods = range(max(round(duration_s / every_s), 1))
    return sorted(((p + rng.random()) * every_s, s) for p in periods for s in range(streams))


def run_level(
    target: Target,
    plan: list[tuple[float, int]],
    streams: int,
    timeout_s: float,
    clock: Callable[[], float] = time.perf_counter,
    sleep: Callable[[float], None] = time.sleep,
) -> list[Attempt]:
    attempts: list[Attempt] = []
    lock = threading.Lock()

    def finish(attempt: Attempt, error: BaseException | None) -> None:
        with lock:
            if attempt.ended is not None:
                return
            attempt.ended = clock()
        attempt.timed_out = attempt.ended - attempt.due >= timeout_s
        if error and not attempt.timed_out:
            attempt.error = str(error) or type(error).__name__
        if attempt.timed_out:
            attempt.turn.mark("gave_up")
        attempt.turn.end(error)

    def run(attempt: Attempt) -> None:
        # Count the wait from when the turn was due, or a late start would hide some of it.
        attempt.late_s = clock() - attempt.due
        attempt.turn.endpoint(silence_ms=0, ago_ms=attempt.late_s * 1000)
        try:
            target.run(attempt.turn)
        except BaseException as error:
            finish(attempt, error)
        else:
            finish(attempt, None)

    oldest = 0

    def wait(until: float) -> None:
        """Sleep until then, ending the turns that time out on the way."""
        nonlocal oldest
        while True:
            while oldest < len(attempts) and (
                attempts[oldest].ended or clock() - attempts[oldest].due >= timeout_s
            ):
                finish(attempts[oldest], TimeoutError())
                oldest += 1
            if (left := until - clock()) <= 0 or (oldest == len(attempts) == len(plan)):
                return
            sleep(min(left, 0.05))

    began = clock()
    for number, (offset, stream) in enumerate(plan):
        wait(began + offset)
        turn = otelvoice.start_turn(
            f"{streams}-{number}", conversation=f"{streams}-{stream}", streams=streams
        )
        attempts.append(Attempt(turn, began + offset, 0))
        if threading.active_count() > MAX_IN_FLIGHT:
            raise UserError(f"over {MAX_IN_FLIGHT:,} turns are stuck: the target does not return")
        threading.Thread(target=run, args=(attempts[-1],), daemon=True).start()
    wait(float("inf"))
    return attempts
