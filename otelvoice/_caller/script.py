"""What the caller does on a call, and the TOML file that says so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from otelvoice._caller.clips import BUILT_IN, Clip, Utterance, cough, load_clip, utterance
from otelvoice._support.text import suggest
from otelvoice.analysis._sources.toml import load_toml

FRAMES_A_SECOND = 50
MOST_STEPS = 1_000

Speak = Callable[[str], Clip]

_USUAL_QUESTIONS = ("hours", "delivery", "rent")
_SPEECH = ("say", "text")
_ACTIONS = (*_SPEECH, "cough_ms", "silent_ms")
_GOES_WITH = {"pause_ms": _SPEECH, "barge_in_ms": _SPEECH, "sound": ("cough_ms",)}
_STEP_KEYS = (*_ACTIONS, *_GOES_WITH, "name")
_SCRIPT_KEYS = ("step", "protocol", "noise_db", "jitter_ms")
_LONGEST_MS, _MOST_JITTER_MS = 120_000, 2_000


@dataclass(frozen=True, eq=False)
class Step:
    kind: Literal["say", "cough", "silence"]
    name: str
    parts: list[Clip] = field(default_factory=list)
    pause_ms: float = 0  # between the parts; or, of a silence, its length
    into_reply_ms: float | None = None  # without it, the caller waits for the reply to end
    _ready: dict[int, Utterance] = field(default_factory=dict, repr=False)

    def at_rate(self, rate: int) -> Utterance:
        if rate not in self._ready:
            self._ready[rate] = utterance(self.parts, self.pause_ms, rate, rate // FRAMES_A_SECOND)
        return self._ready[rate]


@dataclass(frozen=True)
class Script:
    steps: Sequence[Step]
    protocol: str | None = None
    noise_db: float | None = None
    jitter_ms: float = 0


def saying(clips: Sequence[str]) -> Script:
    loaded = [load_clip(clip) for clip in clips]
    return Script([Step("say", clip.name, [clip]) for clip in loaded])


def built_in() -> Script:
    return saying([str(BUILT_IN[name]) for name in _USUAL_QUESTIONS])


def load_script(path: Path, speak: Speak) -> Script:
    """`speak` turns a text into a clip. It is called only if the script has one."""
    return load_toml(path, "script", lambda document: _script(document, path.parent, speak))


def _script(document: dict[str, Any], folder: Path, speak: Speak) -> Script:
    fields = _known_keys(document, _SCRIPT_KEYS)
    tables = fields.get("step")
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise ValueError('it has no step. For example, write [[step]] and under it say = "hours"')
    if len(tables) > MOST_STEPS:
        raise ValueError(f"it has over {MOST_STEPS:,} steps, which is the limit")
    steps = []
    for number, table in enumerate(tables, 1):
        try:
            steps.append(_step(_known_keys(table, _STEP_KEYS), folder, speak))
        except ValueError as error:
            raise ValueError(f"step {number}: {error}") from None
    protocol = fields.get("protocol")
    return Script(
        steps,
        None if protocol is None else str(protocol),
        _number(fields, "noise_db", -90, -10),
        _number(fields, "jitter_ms", 0, _MOST_JITTER_MS) or 0,
    )


def _step(fields: dict[str, Any], folder: Path, speak: Speak) -> Step:
    actions = [key for key in _ACTIONS if key in fields]
    if len(actions) != 1:
        raise ValueError(f"it must have exactly one of {', '.join(_ACTIONS)}")
    (action,), name = actions, str(fields.get("name", ""))
    for key in fields.keys() & _GOES_WITH.keys():
        if action not in _GOES_WITH[key]:
            raise ValueError(f"{key} goes only with {' or '.join(_GOES_WITH[key])}")
    if action in _SPEECH:
        return _speech(fields, name, action, speak if action == "text" else _loader(folder))
    ms = _number(fields, action, 0, _LONGEST_MS) or 0
    if action == "cough_ms":
        sound = load_clip(str(fields["sound"]), folder) if "sound" in fields else cough()
        return Step("cough", name or "cough", [sound], into_reply_ms=ms)
    return Step("silence", name or "silence", pause_ms=ms)


def _loader(folder: Path) -> Speak:
    return lambda given: load_clip(given, folder)


def _speech(fields: dict[str, Any], name: str, key: str, make: Speak) -> Step:
    given = fields[key] if isinstance(fields[key], list) else [fields[key]]
    if not given or not all(isinstance(each, str) and each.strip() for each in given):
        raise ValueError(f"{key} must be in quotes and not empty, or be a list of such")
    pause_ms = _number(fields, "pause_ms", 1, _LONGEST_MS)
    barge_in_ms = _number(fields, "barge_in_ms", 0, _LONGEST_MS)
    if len(given) > 1 and pause_ms is None:
        raise ValueError(f"{key} has several parts, so pause_ms must say how long to pause between")
    parts = [make(each) for each in given]
    name = name or "+".join(part.name for part in parts)
    if pause_ms and len(parts) == 1:
        parts = parts[0].in_two()
    return Step("say", name, parts, pause_ms or 0, barge_in_ms)


def _known_keys(table: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    fields = {key.strip().lower(): value for key, value in table.items()}
    for key in fields:
        if key in _SCRIPT_KEYS and key not in known:
            raise ValueError(f"{key} must stand at the top, before the first [[step]]")
        if key not in known:
            raise ValueError(f"{key!r} is not a setting{suggest(key, known)}")
    return fields


def _number(fields: dict[str, Any], key: str, lowest: float, highest: float) -> float | None:
    if (value := fields.get(key)) is None:
        return None
    if type(value) not in (int, float) or not lowest <= value <= highest:
        raise ValueError(f"{key} must be a number from {lowest:,} to {highest:,}, not {value!r}")
    return float(value)
