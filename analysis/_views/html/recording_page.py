"""The HTML report of one recording: with its waveforms, and each turn's sound."""

import base64
import io
import math

import numpy as np
import soundfile

from otelvoice._model.record import Record
from otelvoice.analysis._recordings.alignment import Alignment
from otelvoice.analysis._recordings.call import Call
from otelvoice.analysis._recordings.exchanges import Exchange
from otelvoice.analysis._recordings.findings import Findings
from otelvoice.analysis._recordings.recording import Recording, Side
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._turns.table import Turn, TurnTable
from otelvoice.analysis._views.html.data import Json
from otelvoice.analysis._views.html.page import report_page
from otelvoice.analysis._views.recording import remarks, what_the_spans_miss
from otelvoice.analysis._views.wording import figure
from otelvoice.audio._listener import HOP_S
from otelvoice.audio._silero import RATE

MOST_CLIPS = 100  # of the longest waits; each adds about 25 kB
_BEFORE_S, _AFTER_S, _LONGEST_CLIP_S = 2.0, 2.0, 15.0
_ROW_S, _MOST_ROWS = 30, 20
_POINTS = 400
_RANGE_DB = 50


def call_page(call: Call, alignment: Alignment | None, found: Findings) -> bytes:
    recording = call.recording
    turns: list[Turn] = []
    rows: dict[str | None, Json] = {}
    longest = sorted(call.records, key=lambda record: -(record.wait_ms or record.waited_ms or 0))
    with_clips = {record.id for record in longest[:MOST_CLIPS]}
    for exchange, record in call.exchanges():
        match = alignment.matches.get(record.position) if alignment else None
        turns.append((record, match.turn[1] if match else None))
        if record.at and record.id in with_clips:
            pace = alignment.pace if alignment else 1
            rows[record.id] = {"sound": _sound(recording, exchange, record, pace)}
        if match:
            is_estimate = any(each.is_estimate("wait_ms") for each in (record, match.turn[0]))
            unseen = {"unseen": match.unseen_ms, "isUnseenEstimated": is_estimate}
            rows[record.id] = rows.get(record.id, {}) | unseen
    notes = remarks(found)
    if len(call.records) > MOST_CLIPS:
        notes.append(f"Only the {MOST_CLIPS} longest waits can be played.")
    if recording.seconds > _ROW_S * _MOST_ROWS:
        notes.append(f"The picture shows the first {_ROW_S * _MOST_ROWS // 60} minutes.")
    table = TurnTable.of_turns(turns)
    page = report_page(build_report(table), table)
    page.answer.append(what_the_spans_miss(found.trace))
    page.caveats.append(notes)
    page.data |= {"overview": _overview(recording, found), "recorded": rows}
    return page.html()


def _sound(recording: Recording, exchange: Exchange, record: Record, pace: float) -> Json:
    assert exchange.utterance
    speech_end, wait_s = exchange.utterance.end, (record.wait_ms or record.waited_ms or 0) / 1000
    start = max(speech_end - _BEFORE_S, 0)
    end = min(speech_end + wait_s + _AFTER_S, start + _LONGEST_CLIP_S, recording.seconds)
    sides = (recording.user, recording.agent)
    excerpts = [s.channel.excerpt(start, end) for s in sides]
    mix = sum(excerpt[: min(map(len, excerpts))] for excerpt in excerpts)
    clip = io.BytesIO()
    soundfile.write(clip, np.clip(mix, -1, 1), RATE, format="MP3")
    return {
        "from": round((start - speech_end) * 1000 / pace),
        "to": round((end - speech_end) * 1000 / pace),
        "sides": [_heights(side, start, end) for side in sides],
        "clip": "data:audio/mpeg;base64," + base64.b64encode(clip.getvalue()).decode(),
    }


def _overview(recording: Recording, found: Findings) -> list[Json]:
    """The call in rows. Each has both waveforms, and the marks that touch it."""
    marks = [
        [side, segment.start, segment.end, ""]
        for side, speech in (("user", recording.user.speech), ("agent", recording.agent.speech))
        for segment in speech
    ]
    for turn in found.turns:
        wait_ms = turn.heard_ms or turn.waited_ms or 0
        text = (
            f"{figure(wait_ms, 'heard_ms' in turn.inferred)} ms" if turn.heard_ms else "no answer"
        )
        marks.append(["wait", turn.speech_end_s, turn.speech_end_s + wait_ms / 1000, text])
    for barge_in in found.barge_ins:
        ms, estimated = barge_in.barge_in_ms, "barge_in_ms" in barge_in.inferred
        text = "did not stop" if ms is None else f"stopped in {figure(ms, estimated)} ms"
        marks.append(["barge", barge_in.start_s, barge_in.start_s + (ms or 0) / 1000, text])
    length = min(_ROW_S, recording.seconds)
    starts = [row * length for row in range(min(math.ceil(recording.seconds / length), _MOST_ROWS))]
    return [
        {
            "from": start,
            "to": start + length,
            "sides": [
                _heights(s, start, start + length) for s in (recording.user, recording.agent)
            ],
            "marks": [mark for mark in marks if mark[2] >= start and mark[1] < start + length],  # type: ignore[operator]
        }
        for start in starts
    ]


def _heights(side: Side, start_s: float, end_s: float) -> list[int]:
    """From 0 to 100, in decibels, so that the quiet end of a word can be seen."""
    first, count = round(start_s / HOP_S), max(round((end_s - start_s) / HOP_S), 1)
    power = side.sound.power[first : first + count].sum(axis=1)
    power = np.pad(power, (0, count - len(power)))
    peaks = np.maximum.reduceat(power, np.arange(_POINTS) * count // _POINTS)
    decibels = 10 * np.log10(peaks + 1e-12) + 10  # speech seldom passes -10 dBFS
    return np.clip(100 + decibels * 100 / _RANGE_DB, 0, 100).astype(int).tolist()  # type: ignore[no-any-return]
