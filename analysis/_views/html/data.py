"""What the page's script draws. Its size has a bound, however many turns there are."""

import math
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from otelvoice._model.turn import NS_PER_MS
from otelvoice.analysis._results.worst import as_worst, ranking
from otelvoice.analysis._turns.statistics import nearest_rank
from otelvoice.analysis._turns.table import Floats, Turn, TurnTable
from otelvoice.analysis._views.html.scripts import embeddable
from otelvoice.analysis._views.wording import NAMES, wait_of
from otelvoice.exporters._perfetto.details import Details
from otelvoice.exporters._perfetto.slices import Track, draw_record, draw_turn

MOST_LISTED = 3_000
_MOST_LIST_BYTES = 3_000_000
_BINS, _PERIODS, _TURNS_A_PERIOD = 60, 200, 20
_LONGEST_TEXT, _MOST_LABELS, _MOST_BARS = 300, 20, 40

Json = dict[str, Any]


def page_data(
    sides: Mapping[str, TurnTable],
    total: str,
    limits: list[tuple[str, float]],
    listed: int = MOST_LISTED,
) -> Json:
    timed = {name: side.answered.known(total) for name, side in sides.items()}
    waits = {name: side[total] for name, side in timed.items()}
    share = listed // len(sides), _MOST_LIST_BYTES // len(sides)
    return {
        "names": NAMES,
        "limits": limits,
        "histogram": _histogram(waits, limits),
        "trends": [_trend(name, side, waits[name]) for name, side in timed.items() if side],
        "turns": [row for name, side in sides.items() for row in _rows(name, side, total, *share)],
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


def _trend(name: str, turns: TurnTable, waits: Floats) -> Json:
    """Periods hold equal numbers of turns, so that no percentile rests on a quiet minute."""
    has_time = bool(np.nan_to_num(turns["time"]).all())
    times = turns["time"] / 1000 if has_time else np.arange(len(turns)) + 1.0
    few = len(turns) < 5 * _TURNS_A_PERIOD
    count = len(turns) if few else min(_PERIODS, len(turns) // _TURNS_A_PERIOD)
    periods = [np.sort(period) for period in np.array_split(waits, count)]
    lines = {"wait": 50} if few else {"p50": 50, "p95": 95}
    return {
        "name": name,
        "hasTime": has_time,
        "x": [float(period[len(period) // 2]) for period in np.array_split(times, count)],
        "lines": {
            line: [float(period[nearest_rank(percent, len(period)) - 1]) for period in periods]
            for line, percent in lines.items()
        },
    }


def _rows(side: str, turns: TurnTable, total: str, most: int, room: int) -> list[Json]:
    """All of the turns, or the slowest, some unanswered ones, and an even spread of the rest."""
    places, ranks = np.arange(len(turns)), ranking(turns, total)
    queues = (
        np.argsort(-np.nan_to_num(ranks), kind="stable"),
        places[turns.has_status("no_reply", "incomplete")],
        places[:: math.ceil(3 * len(turns) / most)] if len(turns) > most else places,
    )
    in_turn = (place for trio in zip_longest(*(queue[:most] for queue in queues)) for place in trio)
    chosen = list(dict.fromkeys(place for place in in_turn if place is not None))[:most]
    rows = []
    for place, turn in zip(chosen, turns.take(np.array(chosen, np.intp)).turns(), strict=True):
        rank = None if math.isnan(ranks[place]) else float(ranks[place])
        rows.append(turn_row(turn, total, side) | {"rank": rank})
        if (room := room - len(embeddable(rows[-1]))) <= 0:
            break
    return rows


def turn_row(turn: Turn, total: str = "wait_ms", side: str = "") -> Json:
    record, facts = turn
    drawing = draw_turn(facts, Details()) if facts else draw_record(record, 0)
    origin = next(piece.start for piece in drawing.slices if piece.track is Track.TURN)
    bars = sorted((s for s in drawing.slices if s.track is not Track.TURN), key=lambda s: s.start)
    said = {"said": record.text, "reply": record.reply, "problems": "; ".join(record.problems)}
    worst = as_worst(record)
    about = {"failed": worst.what_failed, **said, "estimates": ", ".join(record.inferred)}
    labels = list(record.attributes.items())[:_MOST_LABELS]
    return {
        "side": side,
        "key": f"{record.trace_id}-{record.span_id}-{record.position}"[:_LONGEST_TEXT],
        "id": _short(record.id),
        "call": _short(record.conversation_id),
        "time": record.time,
        "status": record.status,
        "wait": record.metric(total) if record.status == "answered" else None,
        "estimated": record.is_estimate(total),
        "mostly": _short(worst.mostly),
        "silence": wait_of(worst) if record.status == "no_reply" else None,
        "failure": _short(worst.what_failed),
        "about": [
            [_short(k), _short(v)] for k, v in [*about.items(), *labels] if v not in (None, "")
        ],
        "bars": [
            [
                _short(bar.name),
                bar.track,
                *(round((t - origin) / NS_PER_MS) for t in (bar.start, bar.end or bar.start)),
                bar.name in record.inferred or "speech_end" in record.inferred,
            ]
            for bar in bars[:_MOST_BARS]
            if bar.name != "speech_end"
        ],
    }


def _short(value: object) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
