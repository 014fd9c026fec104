"""Replays the live endpointer's rule at several gaps: what each costs in delay, and in cut-offs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from otelvoice._support.errors import UserError
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._recordings.call import read_call
from otelvoice.analysis._recordings.exchanges import follow
from otelvoice.analysis._recordings.options import RecordingOptions
from otelvoice.analysis._recordings.recording import Channel, Side, listen
from otelvoice.analysis._recordings.references import References
from otelvoice.analysis._turns.statistics import Interval, Sample
from otelvoice.audio._endpointer import GapRule
from otelvoice.audio._listener import FRAME_S, Mask
from otelvoice.audio._segments import Segment, find_segments

_LONGEST_LAG_S = 1


@dataclass(frozen=True)
class Utterance:
    speech: list[bool]  # Silero's verdicts, from its start
    end_s: float  # after its start


@dataclass(frozen=True)
class Gap:
    gap_ms: float
    delay_p50_ms: float | None  # from the true speech end, over those not cut off
    delay_p95_ms: float | None
    cut_off: int
    cutoff_rate: float
    cutoff_interval: Interval


@dataclass(frozen=True)
class Sweep:
    utterances: int
    undetected: int  # left out: the endpointer never noticed them
    max_cutoff_rate: float
    current: Gap
    recommended: Gap | None
    advice: list[str]
    rows: list[Gap]


def utterances_in(
    channel: Channel, references: References | None, warn: Callable[[str], None]
) -> list[Utterance]:
    file = channel.file
    if references:
        truth = references.of(file.path, file.seconds)
        return [_utterance(listen([channel])[0].speech, Segment(truth.start_s, truth.end_s))]
    if file.channels == 1:
        (sound,) = listen([channel])
        user = Side(channel, sound, find_segments(sound), None)
        conversation = follow(user.speech, [], math.inf)
    else:
        call = read_call([file.path], RecordingOptions(channel.index, offset_s=0), warn)
        user, conversation = call.recording.user, call.conversation
    return [_utterance(user.sound.speech, said) for _, said in conversation.turns()]


def _utterance(speech: Mask, said: Segment) -> Utterance:
    first, last = int(said.start / FRAME_S), math.ceil(said.end / FRAME_S)
    # Silero may report speech past its true end, and the live endpointer would wait for that.
    while last < len(speech) and speech[last - 1] and last * FRAME_S < said.end + _LONGEST_LAG_S:
        last += 1
    return Utterance(speech[first:last].tolist(), said.end - first * FRAME_S)


def sweep(
    utterances: Sequence[Utterance], gaps_ms: Sequence[float], current_ms: float, max_rate: float
) -> Sweep:
    noticed = [u for u in utterances if _first_endpoint(u, max(gaps_ms) / 1000) is not None]
    if not noticed:
        raise UserError("no finished utterance was found, so there is nothing to replay")
    rows = [_replay(noticed, gap_ms) for gap_ms in gaps_ms]
    current = _replay(noticed, current_ms)
    best = next((row for row in rows if row.cut_off <= max_rate * len(noticed) + 1e-9), None)
    advice = _advice(current, best, rows[-1], len(noticed), max_rate)
    return Sweep(
        len(noticed), len(utterances) - len(noticed), max_rate, current, best, advice, rows
    )


def _first_endpoint(utterance: Utterance, gap_s: float) -> float | None:
    rule = GapRule(gap_s)
    return next(filter(None, map(rule.step, utterance.speech)), None) or rule.due(math.inf)


def _replay(utterances: list[Utterance], gap_ms: float) -> Gap:
    late = [(_first_endpoint(u, gap_ms / 1000) or 0) - u.end_s for u in utterances]
    delays = [round(seconds * 1000, 1) for seconds in late if seconds > 0]
    sample, cut_off = Sample(delays), len(late) - len(delays)
    return Gap(
        gap_ms,
        sample.percentile(50),
        sample.percentile(95),
        cut_off,
        round(cut_off / len(late), 4),
        _wilson_interval(cut_off, len(late)),
    )


def _wilson_interval(count: int, total: int) -> Interval:
    z = NormalDist().inv_cdf(0.975)
    half = z * math.sqrt(count * (total - count) / total + z * z / 4)
    low, high = ((count + z * z / 2 + sign * half) / (total + z * z) for sign in (-1, 1))
    return round(max(low, 0), 4), round(high, 4)


def _advice(current: Gap, best: Gap | None, longest: Gap, total: int, max_rate: float) -> list[str]:
    def cuts(gap: Gap) -> str:
        return f"cuts off {gap.cut_off:,} of {counted(total, 'utterance')}"

    limit, now = f"{max_rate * 100:g}%", f"{current.gap_ms:g}"
    if best is None:
        return [f"Every gap cuts off over {limit}: even {longest.gap_ms:g} ms {cuts(longest)}."]
    # The endpoint moves by just the gap's change; the two medians are over different utterances.
    change, ms = (
        f"from {now} to {best.gap_ms:g} ms",
        milliseconds(abs(current.gap_ms - best.gap_ms)),
    )
    if best.gap_ms < current.gap_ms:
        lines = [f"Shorten the gap {change}: that saves {ms} ms a turn, and {cuts(best)}."]
    elif best.gap_ms > current.gap_ms:
        instead = f"{cuts(best)} instead of {current.cut_off:,}"
        lines = [f"Lengthen the gap {change}: that costs {ms} ms a turn, and {instead}."]
    else:
        lines = [f"Keep the gap of {now} ms, which {cuts(best)}."]
    if (high := best.cutoff_interval[1] or 0) > max_rate:
        lines.append(
            f"These utterances are too few to prove that at most {limit} are cut off: "
            f"the true share may be as high as {high:.1%}."
        )
    return lines
