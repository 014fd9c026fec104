import os
import time
from itertools import islice

from opentelemetry.sdk.trace import ReadableSpan

from otelvoice._assembly.assembler import Assembler
from otelvoice._frameworks import dialects
from otelvoice._support.pacing import paced
from otelvoice.exporters._base import FileExporter, Urgency
from otelvoice.exporters._files import Snapshot
from otelvoice.exporters._perfetto.details import Details
from otelvoice.exporters._perfetto.events import chrome_trace
from otelvoice.exporters._perfetto.slices import draw_turn
from otelvoice.exporters._sdk import from_sdk

_DETAILS_A_TURN = 20
_SHORTEST_PAUSE_S = 5.0
_PAUSE_PER_DRAWING = 1_000  # drawing shares the GIL with the app: keep it to 0.1% of the time


class ChromeTraceExporter(FileExporter):
    """Keeps the latest `max_turns` turns in `path`, as a trace that Perfetto opens."""

    file_name = "trace.json"

    def __init__(self, path: str | os.PathLike[str] | None = None, *, max_turns: int = 500) -> None:
        self._max_turns = max_turns
        self._file: Snapshot | None = None
        super().__init__(path)

    def _reset(self) -> None:
        if self._file:
            self._file.release()
        self._file = Snapshot(self._path)
        self._assembler = Assembler(dialects())
        self._details = Details(limit=self._max_turns * _DETAILS_A_TURN)
        self._changed = False
        self._next_drawing_at = 0.0

    def _has_unwritten(self) -> bool:
        return self._changed

    def _write(self, spans: list[ReadableSpan], urgency: Urgency) -> bool:
        groups = self._assembler.groups
        for span in map(from_sdk, paced(spans)):
            if self._assembler.add(span) is None:
                self._details.add(span)
            while len(groups) > self._max_turns:
                self._assembler.evict(next(iter(groups)))
        self._changed = self._changed or bool(spans and groups)
        due = self._changed and (urgency != "due" or time.monotonic() >= self._next_drawing_at)
        written = self._attempt(self._redraw, "updates of the Perfetto trace", 1) if due else True
        if urgency == "final" and self._file:
            self._file.release()
        return written

    def _redraw(self) -> None:
        assert self._file
        began = time.thread_time()
        groups = reversed(self._assembler.groups.values())
        newest_first = (turn for group in groups for turn in reversed(group.turns()))
        latest = islice(newest_first, self._max_turns)
        trace = chrome_trace(draw_turn(turn, self._details) for turn in paced(latest))
        for group in self._assembler.groups.values():
            group.drop_old_facts()
        pause = max(_SHORTEST_PAUSE_S, (time.thread_time() - began) * _PAUSE_PER_DRAWING)
        self._changed, self._next_drawing_at = False, time.monotonic() + pause
        self._file.replace(trace)
