"""Lays drawings out as Chrome trace events, such that Perfetto's importer keeps every one."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from otelvoice._support.encoding import encode_json
from otelvoice._support.pacing import paced
from otelvoice.exporters._perfetto.slices import TRACK_NAMES, Arrow, Drawing, Slice, Track

Json = dict[str, Any]

_TIDS_A_LANE = 10  # lane 0 of track 2 is thread 2, lane 1 is thread 12, and so on
_LANES_TRIED = 64  # keeps the layout linear when thousands of slices overlap


def chrome_trace(drawings: Iterable[Drawing]) -> bytes:
    ordered = sorted(drawings, key=_start)
    origin = _start(ordered[0]) if ordered else 0  # epoch-sized times would lose precision
    layout = _Layout(origin)
    events = [
        event
        for pid, (name, members) in enumerate(_processes(ordered).items(), 1)
        for event in layout.process(pid, name, members)
    ]
    about = {"origin_unix_ns": str(origin)}
    return encode_json({"traceEvents": events, "displayTimeUnit": "ms", "otherData": about})


def _start(drawing: Drawing) -> int:
    return min(piece.start for piece in drawing.slices)


def _processes(in_start_order: list[Drawing]) -> dict[str, list[Drawing]]:
    """One for each conversation. Turns that name none share one while they do not overlap."""
    processes = defaultdict(list)
    free_at: list[tuple[int, int]] = []
    for drawing in paced(in_start_order):
        if drawing.conversation is not None:
            processes[f"conversation {drawing.conversation}"].append(drawing)
            continue
        reusable = free_at and free_at[0][0] <= _start(drawing)
        number = heapq.heappop(free_at)[1] if reusable else len(free_at) + 1
        heapq.heappush(free_at, (max(s.end or s.start for s in drawing.slices), number))
        processes["turns" if number == 1 else f"turns ({number})"].append(drawing)
    return processes


class _Layout:
    def __init__(self, origin: int) -> None:
        self._origin = origin
        self._flow_ids = count(1)

    def process(self, pid: int, name: str, drawings: list[Drawing]) -> Iterator[Json]:
        slices = [piece for drawing in drawings for piece in drawing.slices]
        slices.sort(key=lambda piece: (self._bounds(piece)[0], -self._bounds(piece)[1]))
        tids = self._assign_threads(slices)
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for tid, track in sorted({(tid, piece.track) for piece, tid in tids.items()}):
            lane = (tid - track) // _TIDS_A_LANE
            title = TRACK_NAMES[track] + (f" ({lane + 1})" if lane else "")
            yield {
                "ph": "M",
                "name": "thread_name",
                "pid": pid,
                "tid": tid,
                "args": {"name": title},
            }
        for piece in paced(slices):
            start, end = self._bounds(piece)
            shape = {"ph": "i", "s": "t"} if piece.end is None else {"ph": "X", "dur": end - start}
            args = {key: value for key, value in piece.args.items() if value is not None}
            where = {"ts": start, "pid": pid, "tid": tids[piece]}
            yield {"name": piece.name, "cat": "voice", **shape, **where, "args": args}
        for drawing in paced(drawings):
            for arrow in drawing.arrows:
                yield from self._flow(arrow, pid, tids)

    def _micros(self, time: int) -> int:
        # Whole microseconds: the importer drops a slice that overlaps another by a rounding error.
        return (time - self._origin + 500) // 1000

    def _bounds(self, piece: Slice) -> tuple[int, int]:
        return self._micros(piece.start), self._micros(max(piece.end or piece.start, piece.start))

    def _assign_threads(self, ordered: list[Slice]) -> dict[Slice, int]:
        """A slice takes the first lane of its track on which it nests, or follows the last."""
        lanes: dict[Track, list[list[int]]] = defaultdict(list)  # the ends of the open slices
        tids = {}
        for piece in paced(ordered):
            start, end = self._bounds(piece)
            stacks = lanes[piece.track]
            for lane, open_ends in enumerate(stacks[:_LANES_TRIED]):  # noqa: B007
                while open_ends and open_ends[-1] <= start:
                    open_ends.pop()
                if not open_ends or end <= open_ends[-1]:
                    break
            else:
                lane = len(stacks)
                stacks.append([])
            stacks[lane].append(end)
            tids[piece] = piece.track + lane * _TIDS_A_LANE
        return tids

    def _flow(self, arrow: Arrow, pid: int, tids: dict[Slice, int]) -> Iterator[Json]:
        # Put both ends as early in their slices as possible: the importer binds each to the
        # slice that began last on its track, even if that one has ended.
        source_start, source_end = self._bounds(arrow.source)
        target_start, target_end = self._bounds(arrow.target)
        leaves = source_start + 1
        arrives = max(target_start + 1, leaves + 1)
        if leaves < source_end and arrives < target_end:
            flow = {"name": "output", "cat": "voice", "id": next(self._flow_ids), "bp": "e"}
            yield {**flow, "ph": "s", "ts": leaves, "pid": pid, "tid": tids[arrow.source]}
            yield {**flow, "ph": "f", "ts": arrives, "pid": pid, "tid": tids[arrow.target]}
