"""What the page's script draws. Its size has a bound, however many turns there are."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from otelvoice._model.encoding import encode_json
from otelvoice._model.record import Record
from otelvoice._model.turn import NS_PER_MS
from otelvoice.analysis._traces import Turn
from otelvoice.exporters._perfetto.details import Details
from otelvoice.exporters._perfetto.slices import Track, draw_record, draw_turn

MOST_LISTED = 3_000
_MOST_LIST_BYTES = 3_000_000
_BINS, _PERIODS, _TURNS_A_PERIOD = 60, 200, 20
_LONGEST_TEXT, _MOST_LABELS, _MOST_BARS = 300, 20, 40

Json = dict[str, Any]


def page_data(
    sides: Mapping[str, Sequence[Turn]], total: str, limits: list[tuple[str, float]]
) -> Json:
    timed = {
        name: [r for r, _ in turns if r.status == "answered" and r.metric(total) is not None]
        for name, turns in sides.items()
    }
    waits = {name: np.array([r.metric(total) for r in side]) for name, side in timed.items()}
    return {
        "limits": limits,
        "histogram": _histogram(waits, limits),
        "trends": [_trend(name, side, waits[name]) for name, side in timed.items() if side],
        "turns": [
            row for name, turns in sides.items() for row in _rows(name, turns, total, len(sides))
        ],
        "total": sum(map(len, sides.values())),
    }


def _histogram(waits: Mapping[str, Any], limits: list[tuple[str, float]]) -> Json | None:
    every = np.concatenate(list(waits.values()))
    if not len(every):
        return None
    # A few huge waits would flatten the rest, so the last bar gathers them.
    top = max([float(np.percentile(every, 99.8)), 1, *(ms for _, ms in limits)]) * 1.1
    edges = np.linspace(0, top, min(_BINS, 20 + len(every) // 10) + 1)
    return {
        "edges": edges.round(1).tolist(),
        "gathers": bool(every.max() > top),
        "sides": {
            name: (np.histogram(np.clip(side, 0, top), edges)[0] * 100 / len(side))
            .round(3)
            .tolist()
            for name, side in waits.items()
        },
    }


def _trend(name: str, records: list[Record], waits: Any) -> Json:
    """Periods hold equal numbers of turns, so that no percentile rests on a quiet minute."""
    has_time = all(record.time for record in records)
    times = [(r.time or 0) / 1000 if has_time else number for number, r in enumerate(records, 1)]
    few = len(records) < 5 * _TURNS_A_PERIOD
    count = len(records) if few else min(_PERIODS, len(records) // _TURNS_A_PERIOD)
    periods = [np.sort(period) for period in np.array_split(waits, count)]
    lines = {"wait": 50} if few else {"p50": 50, "p95": 95}
    return {
        "name": name,
        "hasTime": has_time,
        "x": [float(period[len(period) // 2]) for period in np.array_split(np.array(times), count)],
        "lines": {
            line: [float(period[math.ceil(percent * len(period) / 100) - 1]) for period in periods]
            for line, percent in lines.items()
        },
    }


def _rows(side: str, turns: Sequence[Turn], total: str, sides: int) -> list[Json]:
    """All of the turns, or the slowest, some unanswered ones, and an even spread of the rest."""
    most = MOST_LISTED // sides
    slowest = sorted(turns, key=lambda turn: -(turn[0].metric(total) or 0))[:most]
    lost = [turn for turn in turns if turn[0].status in ("no_reply", "incomplete")][:most]
    spread = turns[:: math.ceil(3 * len(turns) / most)] if len(turns) > most else turns
    rows: dict[int, Json] = {}
    room = _MOST_LIST_BYTES // sides
    for place in range(most):
        for record, facts in (
            queue[place] for queue in (slowest, lost, spread) if place < len(queue)
        ):
            if id(record) not in rows and len(rows) < most and room > 0:
                rows[id(record)] = _row(side, (record, facts), total)
                room -= len(embeddable(rows[id(record)]))
    return list(rows.values())


def _row(side: str, turn: Turn, total: str) -> Json:
    record, facts = turn
    drawing = draw_turn(facts, Details()) if facts else draw_record(record, 0)
    origin = next(piece.start for piece in drawing.slices if piece.track is Track.TURN)
    bars = sorted((s for s in drawing.slices if s.track is not Track.TURN), key=lambda s: s.start)
    parts = record.path or {name: ms for name, ms in record.stages.items() if ms}
    said = {"said": record.text, "reply": record.reply, "problems": "; ".join(record.problems)}
    about = {**said, "estimates": ", ".join(record.inferred)}
    labels = list(record.attributes.items())[:_MOST_LABELS]
    return {
        "side": side,
        "id": _short(record.id),
        "call": _short(record.conversation_id),
        "time": record.time,
        "status": record.status,
        "wait": record.metric(total) if record.status == "answered" else None,
        "estimated": record.is_estimate(total),
        "mostly": _short(max(parts, key=parts.__getitem__, default=None)),
        "about": [
            [_short(k), _short(v)] for k, v in [*about.items(), *labels] if v not in (None, "")
        ],
        "bars": [
            [
                _short(bar.name),
                bar.track,
                *(round((t - origin) / NS_PER_MS) for t in (bar.start, bar.end or bar.start)),
            ]
            for bar in bars[:_MOST_BARS]
            if bar.name != "speech_end"
        ],
    }


def _short(value: object) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def embeddable(value: object) -> bytes:
    """JSON that cannot end the script element that holds it."""
    return encode_json(value).replace(b"<", b"\\u003c")
