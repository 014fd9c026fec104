"""The spans in which otelvoice adds what it heard to a framework's own trace, read back."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from otelvoice._assembly.calls import Call
from otelvoice._assembly.conversation.events import Conversation, Sound, Stretch
from otelvoice._assembly.readings import Keys, Reading, always
from otelvoice._assembly.values import as_flag, as_number
from otelvoice._model import names
from otelvoice._model.settings import SETTING_PREFIX
from otelvoice._model.turn import TurnFacts

SPAN_NAMES = (
    names.CALLER_SOUND_SPAN,
    names.AGENT_SOUND_SPAN,
    names.VAD_STOP_SPAN,
    names.STALL_SPAN,
    names.SETTINGS_SPAN,
)


def readings(keys: Keys) -> Iterator[Reading | None]:
    yield always("live")
    yield keys.mapping("settings", (key for key in keys.all if key.startswith(SETTING_PREFIX)))
    for key in keys.all:
        if key.startswith(names.SOUND_PREFIX):
            yield keys.first(key.removeprefix(names.SOUND_PREFIX), key, make=_flag_or_number)


def _flag_or_number(value: Any) -> Any:
    return as_flag(value) or as_number(value)


def add_to(conversation: Conversation, call: Call) -> None:
    conversation.is_live = bool(call.first_value("live"))
    conversation.stalls += [Stretch(each.start, each.end) for each in call.named(names.STALL_SPAN)]
    for fact in call.named(names.CALLER_SOUND_SPAN):
        flags = (flag in fact.values for flag in ("voiced", "clear_start", "clear_end"))
        level_db = fact.values.get("level_db", 0)
        conversation.sounds.append(Sound(fact.start, fact.end, fact.id, level_db, *flags))


def add_settings(turns: list[TurnFacts], call: Call) -> None:
    """A turn has the settings that were in force when the agent next set out to speak."""
    spans = call.named(names.SETTINGS_SPAN)
    for turn in turns if spans else ():
        index = min(bisect_left(spans, turn.start, key=lambda span: span.start), len(spans) - 1)
        turn.labels |= spans[index].values.get("settings", {})
