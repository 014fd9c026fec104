"""Places a run's calls, some at once. `phone` is the way in from Python."""

import asyncio
import gc
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from otelvoice._caller.agent_process import AgentCommand
from otelvoice._caller.call import Call, CallResult
from otelvoice._caller.dialler import Dialler
from otelvoice._caller.dialogue import Patience
from otelvoice._caller.earpiece import Earpiece
from otelvoice._caller.errors import CallFailed
from otelvoice._caller.script import Script
from otelvoice._caller.transports import transport_class
from otelvoice._caller.transports.base import Address
from otelvoice._caller.turns import failed_call
from otelvoice._instrument.frameworks import RECORDINGS
from otelvoice._live.recorder import finish_recordings
from otelvoice._model.record import Record
from otelvoice._support.errors import UserError
from otelvoice._support.numbers import counted, milliseconds
from otelvoice._tracing.clock import Clock
from otelvoice.analysis._sources.folders import AGENT_FOLDER

_RAMP_S, _MOST_APART_S = 4.0, 0.33  # calls that start together would all speak together
_BETWEEN_CALLS_S = 0.5  # for an agent that takes one call at a time to notice the hang-up
_NO_GREETING_S = 1.5
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


@dataclass(frozen=True)
class Batch:
    calls: int = 1
    concurrency: int = 1


@dataclass(frozen=True)
class Plan:
    address: Address
    script: Script
    batches: Sequence[Batch] = (Batch(),)
    patience: Patience = field(default_factory=Patience)
    silence_db: float | None = None
    command: Sequence[str] = ()  # starts the agent
    start_timeout_s: float = 60.0
    learns_greeting: bool = False  # wait less for a greeting once a call has had none
    stops_if_unanswered: bool = False  # place no more calls if the first gets no answer


@dataclass
class Run:
    began_ms: float
    batches: list[tuple[Batch, list[CallResult]]] = field(default_factory=list)
    stopped_by: int | None = None  # a signal

    @property
    def calls(self) -> list[CallResult]:
        return [call for _, calls in self.batches for call in calls]

    @property
    def records(self) -> list[Record]:
        return [record for call in self.calls for record in call.records]


Watch = Callable[[Batch], AbstractContextManager[object]]


def phone(
    plan: Plan, out: Path, say: Callable[[str], None], watch: Watch = lambda _: nullcontext()
) -> Run:
    """Writes the recordings, and the spans of an agent that it starts, under `out`.

    Raises `UserError` if the first call fails. Each batch runs inside `watch`.
    """
    transport_class(plan.address.protocol).check(plan.address)
    runner = _Runner(plan, out, say)
    try:
        with _brief_collections():
            asyncio.run(runner.place_all(watch))  # it would take seconds to `repr` a large result
        return runner.run
    finally:
        finish_recordings()


@contextmanager
def _brief_collections() -> Iterator[None]:
    """The garbage collector holds every call up, so it must have few objects to go through."""
    before = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(1_000, 10, 10)
    try:
        yield
    finally:
        gc.set_threshold(*before)
        gc.unfreeze()


class _Runner:
    def __init__(self, plan: Plan, out: Path, say: Callable[[str], None]) -> None:
        self._plan, self._out, self._say = plan, out, say
        self._class = transport_class(plan.address.protocol)
        self.run, self._clock = Run(time.time() * 1000), Clock()
        self._patience = plan.patience
        self._stop, self._first_is_through = asyncio.Event(), asyncio.Event()
        self._placed = 0
        self._dialling: set[asyncio.Task[object]] = set()
        self._fatal: str | None = None

    async def place_all(self, watch: Watch) -> None:
        plan, address = self._plan, self._plan.address
        for step in plan.script.steps:  # now, so that no call is held up by it
            if step.parts:
                step.at_rate(address.rate or self._class.usual_rate)
        folder = self._out / AGENT_FOLDER
        agent = AgentCommand(plan.command, address, folder) if plan.command else None
        with self._stopping_on_signals():
            try:
                async with self._class.prepare(address) as shared:
                    self._dialler = Dialler(
                        lambda: self._class(
                            address, Earpiece(plan.silence_db), shared, self._clock
                        ),
                        agent,
                        plan.start_timeout_s,
                    )
                    if self._class.agent_connects and not agent:
                        self._say(f"waiting for the agent to connect to {address.host}")
                    for batch in plan.batches:
                        if not self._stop.is_set():
                            with watch(batch):
                                await self._place_batch(batch)
            finally:
                if agent:
                    await agent.close()
        if self._fatal:
            raise UserError(self._fatal)

    async def _place_batch(self, batch: Batch) -> None:
        results: list[CallResult] = []
        self.run.batches.append((batch, results))
        left = iter(range(batch.calls))
        lines = min(batch.concurrency, batch.calls)
        labels = {"source": "call", "protocol": self._plan.address.protocol, "streams": lines}

        async def keep_calling(line: int) -> None:
            if line:
                await self._first_is_through.wait()
                await asyncio.sleep(line * min(_RAMP_S / lines, _MOST_APART_S))
            while not self._stop.is_set() and next(left, None) is not None:
                is_first, self._placed = not self._placed, self._placed + 1
                result = await self._place(labels)
                results.append(result)
                self._learn_from(result, is_first)
                if not self._stop.is_set() and len(results) + lines <= batch.calls:
                    await asyncio.sleep(_BETWEEN_CALLS_S)

        tasks = [asyncio.create_task(keep_calling(line)) for line in range(lines)]
        self._dialling.update(tasks)
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome

    async def _place(self, labels: dict[str, object]) -> CallResult:
        task, recordings = asyncio.current_task(), self._out / RECORDINGS
        assert task
        self._dialling.add(task)
        try:
            async with self._dialler.connected(self._class.agent_connects) as transport:
                self._dialling.discard(task)
                self._first_is_through.set()
                call = Call(transport, self._plan.script, self._patience, recordings)
                return await call.run(self._stop, labels)
        except CallFailed as error:
            call_id = str(uuid.uuid4())
            record = failed_call(call_id, self._clock.now(), labels)
            return CallResult(call_id, [record], failure=str(error))
        except BaseException:
            self._dialling.discard(task)
            self._halt()
            raise

    def _learn_from(self, result: CallResult, is_first: bool) -> None:
        statuses = [record.status for record in result.records]
        if result.failure:
            result.failure = self._plan.address.without_secrets(result.failure)
            if is_first and not any(call.agent_made_sound for call in self.run.calls):
                self._fatal = result.failure
                self._halt()
        if self._stop.is_set():
            return
        total = sum(batch.calls for batch in self._plan.batches)
        self._say(f"call {len(self.run.calls):,} of {total:,}: {_in_brief(result)}")
        if (
            is_first
            and self._plan.stops_if_unanswered
            and set(statuses) <= {"no_reply", "unprompted"}
        ):
            self._say("placing no more calls, as the first got no answer")
            self._halt()
        elif is_first and self._plan.learns_greeting and set(statuses) == {"answered"}:
            self._patience = replace(self._patience, greeting_s=_NO_GREETING_S)

    def _halt(self) -> None:
        """Calls in progress hang up and keep their turns. The others are dropped."""
        self._stop.set()
        for task in self._dialling - {asyncio.current_task()}:
            task.cancel()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def on_signal(number: int, _: object) -> None:
            self.run.stopped_by = number
            loop.call_soon_threadsafe(self._halt)

        is_main = threading.current_thread() is threading.main_thread()
        numbers = [getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name)]
        # Under `nohup`, a closed terminal must not end the run.
        numbers = [
            n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN
        ]
        before = {number: signal.signal(number, on_signal) for number in numbers * is_main}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _in_brief(call: CallResult) -> str:
    waits = [milliseconds(r.heard_ms) for r in call.records if r.status == "answered"]
    unanswered = sum(record.status == "no_reply" for record in call.records)
    parts = [f"waited {' / '.join(waits)} ms"] * bool(waits)
    parts += [f"{counted(unanswered, 'turn')} with no answer"] * bool(unanswered)
    return call.failure or "; ".join(parts) or "no turn could be timed"
