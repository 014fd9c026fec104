"""Notices a recording whose waits would be wrong: swapped, out of line, or with silences cut."""

from itertools import pairwise
from statistics import median

import numpy as np

from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings.exchanges import Conversation, is_brief, utterances
from otelvoice.analysis._recordings.options import RecordingOptions
from otelvoice.analysis._recordings.recording import Recording, Side
from otelvoice.audio._listener import Mask
from otelvoice.audio._segments import Segment

_DIGITAL_SILENCE = 1e-9  # -90 dBFS
_FEWEST_TURNS = 3
_NO_GAP_S, _LONGEST_KEPT_S, _SAME_GAP_S = 0.12, 0.7, 0.04
_STEP_S, _MOST_SHIFT_S = 0.05, 30

_SWAPPED = (
    "The caller's side speaks first and last, as an agent does, so the two may be the other way "
    "round. Give --user-channel 1 if they are, and --user-channel 0 if not."
)
_AGENT_LATE = (
    "The caller often starts before the agent ends, so the agent's track may be late, and the "
    "waits too long. Correct that with a negative --offset, or confirm it with --offset 0."
)


class Distorted(UserError):
    """The recording's times are not the call's."""


def doubts_about(
    recording: Recording, conversation: Conversation, options: RecordingOptions
) -> list[str]:
    """What may make every wait wrong. Raises `UserError` where it plainly does."""
    _require_silences(recording)
    doubts = _alignment(recording, conversation) if options.offset_s is None else []
    return doubts + (_sides(recording) if options.user_channel is None else [])


def _sides(recording: Recording) -> list[str]:
    """An agent greets and has the last word, and between its replies its channel is often empty."""
    user, agent = utterances(recording.user.speech), utterances(recording.agent.speech)
    greets = user[0].start < agent[0].start and not is_brief(user[0])
    ends = user[-1].start > agent[-1].end and not is_brief(user[-1])
    floors = _floor(recording.user), _floor(recording.agent)
    is_synthetic, is_microphone = (a < _DIGITAL_SILENCE < b for a, b in (floors, floors[::-1]))
    if greets and ends and is_synthetic and len(agent) > 1:
        raise UserError(
            f"{recording.user.channel} seems to be the agent: it speaks first and last, and is "
            "wholly silent between. Add --user-channel 1 or, if it is the caller, --user-channel 0"
        )
    is_doubtful = greets and ends and not is_microphone and len(agent) > 1
    return [_SWAPPED] * is_doubtful


def _floor(side: Side) -> float:
    return float(np.percentile(side.sound.power[::10].sum(axis=1), 20))


def _require_silences(recording: Recording) -> None:
    """A recorder that drops silence leaves no gap between the speakers, or always the same one."""
    said = [(segment, True) for segment in recording.user.speech]
    said += [(segment, False) for segment in recording.agent.speech]
    said.sort(key=lambda each: each[0].start)
    changes = [
        (b.start - a.end, by_user) for (a, by_user), (b, then) in pairwise(said) if by_user != then
    ]
    waits = [gap for gap, by_user in changes if by_user and gap > -_NO_GAP_S]
    gaps = [gap for gap, _ in changes if gap > -_NO_GAP_S]
    if len(waits) < 2 or len(gaps) < 0.7 * len(changes):
        return
    usual = median(gaps)
    alike = sum(abs(gap - usual) < _SAME_GAP_S for gap in gaps)
    is_clipped = (
        len(gaps) > 2 * _FEWEST_TURNS - 2 and alike >= 0.8 * len(gaps) and usual < _LONGEST_KEPT_S
    )
    if is_clipped or (usual < _NO_GAP_S and median(waits) < _NO_GAP_S):
        raise Distorted(
            f"{recording.name}: the recorder seems to have dropped the silences, as each side "
            f"speaks about {max(usual, 0) * 1000:,.0f} ms after the other, so the waits are lost. "
            "Record with silence removal off"
        )


def _alignment(recording: Recording, conversation: Conversation) -> list[str]:
    exchanges = [each for each in conversation.exchanges if each.utterance]
    turns = sum(not is_brief(said) for said in utterances(recording.user.speech))
    early = sum(each.outcome == "overlapped" for each in exchanges)
    # An agent that breaks off was really interrupted.
    late = sum(not (each.agent and each.agent.cut_off) for each in conversation.barge_ins())
    if max(early, late) < max(2, turns / 3) or not (shifts := _shifts_without_overlap(recording)):
        return []
    if early < max(2, turns / 3) and shifts[1] <= 0:
        return [_AGENT_LATE]
    raise Distorted(
        f"{recording.name}: the two tracks seem to be out of line, as they talk over each other in "
        f"{max(early, late)} of {turns} turns. They would not with an --offset from "
        f"{shifts[0]:.1f} to {shifts[1]:.1f} s. Give the seconds by which the agent's track began "
        "later than the caller's, or --offset 0 if the call was really so"
    )


def _shifts_without_overlap(recording: Recording) -> tuple[float, float] | None:
    """The nearest range of delays to the agent's track at which the sides take turns."""
    most, steps = round(_MOST_SHIFT_S / _STEP_S), round(recording.seconds / _STEP_S) + 1
    user, agent = (_speaking(side.speech, steps) for side in (recording.user, recording.agent))
    agent = np.pad(agent, most)
    shifts = np.arange(-most, most + 1)
    overlap = np.array([np.count_nonzero(user & agent[most - n :][:steps]) for n in shifts])
    clear = np.flatnonzero((overlap <= overlap[most] / 10) & (np.abs(shifts) < steps / 3))
    ranges = np.split(shifts[clear], np.flatnonzero(np.diff(clear) > 1) + 1)
    if not len(clear):
        return None
    nearest = min(ranges, key=lambda each: np.abs(each).min())
    return float(nearest[0] * _STEP_S), float(nearest[-1] * _STEP_S)


def _speaking(speech: list[Segment], steps: int) -> Mask:
    mask = np.zeros(steps, np.bool_)
    for segment in speech:
        mask[round(segment.start / _STEP_S) : round(segment.end / _STEP_S)] = True
    return mask
