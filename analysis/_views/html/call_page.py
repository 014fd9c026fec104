"""One call as a web page: in a file of its own, or inside the dashboard."""

import base64
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from otelvoice._model.record import STAGE_OF_KIND, STAGES
from otelvoice._model.settings import SETTING_PREFIX
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._results.call import CallDetail, PlacedTurn
from otelvoice.analysis._turns.labels import spelled
from otelvoice.analysis._views import call as words
from otelvoice.analysis._views.html.scripts import embeddable, script_of
from otelvoice.analysis._views.templating import FOLDER, render
from otelvoice.analysis._views.wording import figure, name_of, wait_of

CALL_SCRIPTS = (FOLDER / "wavesurfer.min.js", FOLDER / "call.js")
_SLOW_MS = 2_000  # a wait that is marked where no budget says otherwise
_LEAD_IN_MS = 3_000  # playing starts this long before the caller stops, or as the last turn ends
_TICKS = 5


@dataclass(frozen=True)
class Axis:
    start: float
    end: float

    def at(self, ms: float) -> float:
        """As a percentage of the width."""
        return round(
            100 * (min(max(ms, self.start), self.end) - self.start) / (self.end - self.start), 4
        )

    def style(self, start: float, end: float) -> str:
        return f"left:{self.at(start)}%;width:{round(self.at(end) - self.at(start), 4)}%"

    def ticks(self) -> list[float]:
        rough = (self.end - self.start) / _TICKS
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        return [n * step for n in range(math.ceil(self.start / step), int(self.end / step) + 1)]


def call_file(call: CallDetail, perfetto: bytes) -> bytes:
    """With the recording and the Perfetto file in it."""
    sound = call.recording
    audio = _data_url(sound.media_type, sound.path.read_bytes()) if sound else None
    values = call_values(call, audio, _data_url("application/json", perfetto))
    return render(FOLDER / "call_file.html", **values, script=script_of(*CALL_SCRIPTS))


def call_values(
    call: CallDetail,
    audio_url: str | None,
    perfetto_url: str,
    limit_ms: float | None = None,
    label_url: Callable[[str, str], str] | None = None,
    named_turn: int | None = None,
) -> dict[str, Any]:
    """What `templates/call_body.html` needs. `limit_ms` is the budget's, on the whole wait."""
    outline = call.recording.outline() if call.recording else None
    is_whole = len(call.turns) == call.summary.turns
    heard_until = call.recording_at_ms + outline[1] * 1000 if outline and is_whole else 0
    start = 0 if call.turns[0].number == 1 else max(call.turns[0].at_ms - _LEAD_IN_MS, 0)
    end = max(heard_until, start + 1_000, *(turn.end_ms + 500 for turn in call.turns))
    data = {
        "id": call.summary.id,
        "axis": [start, end],
        "turns": len(call.turns),
        "named": named_turn,
        "recordingAt": call.recording_at_ms,
        "peaks": outline and outline[0],
        "seconds": outline and outline[1],
    }
    slow_ms = limit_ms or _SLOW_MS
    ends = [0, *(turn.end_ms for turn in call.turns)]
    labels = {key: spelled(value) for key, value in call.summary.labels.items()}

    def own_labels(turn: PlacedTurn) -> dict[str, str]:
        own = {key: spelled(value) for key, value in turn.record.attributes.items()}
        return {
            k: v for k, v in own.items() if labels.get(k) != v and not k.startswith(SETTING_PREFIX)
        }

    def tone(turn: PlacedTurn) -> str:
        if turn.record.status != "answered":
            return {"no_reply": "bad", "incomplete": "warn"}.get(turn.record.status, "dim")
        return "warn" if (turn.wait.wait_ms or 0) > slow_ms else "fine"

    return {
        "call": call,
        "axis": Axis(start, end),
        "data_json": embeddable(data).decode(),
        "audio_url": audio_url,
        "perfetto_url": perfetto_url,
        "labels": labels,
        "label_url": label_url,
        "own_labels": own_labels,
        "tone": tone,
        "slow_text": f"over {'the budget of ' * bool(limit_ms)}{milliseconds(slow_ms)} ms",
        "play_from": [
            max(turn.at_ms - _LEAD_IN_MS, min(ended, turn.at_ms - 1_000), 0)
            for turn, ended in zip(call.turns, ends, strict=False)
        ],
        "axis_of": lambda turn: Axis(*words.axis_of(turn)),
        "longest": Axis(0, max(max(turn.wait.wait_ms or 0, 1) for turn in call.turns)),
        "colour": colour_of,
        "words": words,
        "figure": figure,
        "name_of": name_of,
        "wait_of": wait_of,
    }


def colour_of(kind: str) -> str:
    """The class that gives a stage, or a kind of work, its colour."""
    kind = kind.partition(".")[0]
    if kind in ("tool", "text_buffer", "speaking"):
        return f"c-{kind}"
    stage = kind if kind in STAGES else STAGE_OF_KIND.get(kind, "unattributed")
    return f"c{STAGES.index(stage)}"


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
