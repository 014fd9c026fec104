"""What `otelvoice audio` found. `--json` prints these as they are."""

from dataclasses import dataclass

from otelvoice._model.record import Status
from otelvoice.analysis._recordings.alignment import Alignment
from otelvoice.analysis._recordings.call import Call
from otelvoice.analysis._recordings.exchanges import is_brief
from otelvoice.analysis._turns.statistics import Sample

_OF_A_WAIT = ("speech_end", "playback_start", "heard_ms", "waited_ms")
_OF_A_BARGE_IN = ("barge_in", "playback_stop", "barge_in_ms")
_UNSEEN_IS = "the sum of the delays on the way in and on the way out, which cannot be told apart"


@dataclass(frozen=True)
class HeardTurn:
    id: str | None
    status: Status
    speech_start_s: float
    speech_end_s: float
    reply_start_s: float | None
    heard_ms: float | None
    waited_ms: float | None
    inferred: list[str]
    traced_id: str | None
    traced_ms: float | None
    unseen_ms: float | None
    perceived_ms: float | None  # to the first sound of any kind, such as typing


@dataclass(frozen=True)
class HeardBargeIn:
    start_s: float
    barge_in_ms: float | None  # None if the agent talked on
    brief: bool
    inferred: list[str]


@dataclass(frozen=True)
class Stretch:
    start_s: float
    end_s: float


@dataclass(frozen=True)
class TraceFit:
    recording_start_unix_ms: float
    drift: float
    residual_ms: float
    matched: int
    unseen_p50_ms: float | None
    unseen_is: str
    includes_playback: bool  # some spans stop at first audio


@dataclass(frozen=True)
class Findings:
    recording: str
    duration_s: float
    turns: list[HeardTurn]
    barge_ins: list[HeardBargeIn]
    overlaps: list[Stretch]  # the agent began while the user was speaking
    brief_sounds: list[Stretch]
    unfinished: list[Stretch]  # the recording ends too soon after these
    echo_delay_ms: float | None
    trace: TraceFit | None
    doubts: list[str]

    def waits(self) -> Sample:
        waits = [turn.heard_ms for turn in self.turns if turn.heard_ms is not None]
        return Sample(waits, estimated=sum("heard_ms" in turn.inferred for turn in self.turns))


def findings_of(call: Call, alignment: Alignment | None) -> Findings:
    turns, barge_ins, overlaps, unfinished = [], [], [], []
    for exchange, record in call.exchanges():
        said, reply = exchange.utterance, exchange.reply
        if said and reply and exchange.outcome == "overlapped":
            overlaps.append(_stretch(reply.start, min(said.end, reply.end)))
        elif said and exchange.outcome == "cut_short":
            unfinished.append(_stretch(said.start, said.end))
        elif said:
            match = alignment.matches.get(record.position) if alignment else None
            traced = match.turn[0] if match else None
            inferred = [name for name in record.inferred if name in _OF_A_WAIT]
            if traced and (inferred or traced.is_estimate("wait_ms")):
                inferred.append("unseen_ms")
            turns.append(
                HeardTurn(
                    record.id,
                    record.status,
                    round(said.start, 3),
                    round(said.end, 3),
                    round(reply.start, 3) if reply else None,
                    record.heard_ms,
                    record.waited_ms,
                    inferred,
                    traced.id if traced else None,
                    match.traced_ms if match else None,
                    match.unseen_ms if match else None,
                    record.perceived_ms,
                )
            )
        barge_ins += [
            HeardBargeIn(round(ignored.user.start, 3), None, False, [])
            for ignored in exchange.talked_through
        ]
        if stopped := exchange.barge_in:
            inferred = [name for name in record.inferred if name in _OF_A_BARGE_IN]
            start_s, brief = round(stopped.user.start, 3), is_brief(stopped.user)
            barge_ins.append(HeardBargeIn(start_s, record.barge_in_ms, brief, inferred))
    recording = call.recording
    return Findings(
        recording.name,
        round(recording.seconds, 3),
        turns,
        barge_ins,
        overlaps,
        sorted(
            (_stretch(s.start, s.end) for s in call.conversation.asides), key=lambda s: s.start_s
        ),
        unfinished,
        recording.user.echo.delay_ms if recording.user.echo else None,
        _trace_fit(alignment) if alignment else None,
        list(call.doubts),
    )


def _stretch(start_s: float, end_s: float) -> Stretch:
    return Stretch(round(start_s, 3), round(end_s, 3))


def _trace_fit(alignment: Alignment) -> TraceFit:
    matches = alignment.matches.values()
    unseen = [match.unseen_ms for match in matches]
    return TraceFit(
        round(alignment.start_unix_s * 1000, 1),
        round(alignment.pace - 1, 6),
        alignment.residual_ms,
        len(unseen),
        Sample(unseen).percentile(50),
        _UNSEEN_IS,
        any(match.turn[0].heard_ms is None for match in matches),
    )
