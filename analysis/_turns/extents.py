"""What a wait covers, where otelvoice did not measure it from spans.

A record has the sentence among its notes, so it is still known after `otelvoice records`.
"""

from collections.abc import Iterable
from enum import Enum

IN_THE_APP = "the wait inside the app"
BY_A_CALLER = "the wait as `otelvoice call` heard it"


class Extent(Enum):
    FRAMEWORK = (
        IN_THE_APP,
        "The wait is the framework's own measurement, from the end of speech to the first audio "
        "sent. It leaves out the network.",
    )
    COLUMN = (
        "a table's end-to-end column",
        "The wait is the file's own end-to-end figure. Unless it was measured at the caller's end, "
        "it leaves out the network.",
    )
    RECORDING = (
        "the silence in a recording",
        "In a recording, the wait ends at the agent's first word, even if that is a filler.",
    )
    STAGE_SUM = (
        "a sum of stage times",
        "The wait is a sum of stage times, which is usually shorter than the silence that the "
        "caller heard. It leaves out any time between those stages, such as sentence buffering and "
        "tool calls, and the network.",
    )
    SERVICE_SUM = (
        "a sum of stage times without end-of-turn detection",
        "The wait is a sum of the services' own times, which is shorter than the silence that the "
        "caller heard. It leaves out end-of-turn detection, any time between the services, "
        "playback and the network.",
    )
    WHOLE_STAGES = (
        "a sum of whole stage durations",
        "The wait is a sum of whole stage durations. It leaves out playback, the network and any "
        "end-of-turn silence that is not a stage. It is too long if the agent starts to speak "
        "before the LLM and the TTS have finished.",
    )
    UNSTATED = (
        "a total whose start and end are not stated",
        "The file does not say where its total starts and stops. Such a total usually leaves out "
        "playback and the network, and often the silence that ends the caller's turn.",
    )
    LATE_START = (
        "the time since the app noticed the end of speech",
        "The wait counts from when the app noticed that speech had ended, so it leaves out the "
        "silence before that, and the network.",
    )
    WHOLE_SECONDS = (
        "gaps between times in whole seconds",
        "The file's times are in whole seconds, so each wait may be wrong by up to a second.",
    )
    TRANSCRIPT = (
        "gaps between a transcript's times",
        "The wait is the gap between two times in a transcript, which are only approximate. It "
        "leaves out the trip to the caller.",
    )
    VAPI = (
        "Vapi's turn latency",
        "The wait is Vapi's own turn latency, measured at its server. It leaves out the transport "
        "to and from the caller.",
    )
    RETELL = (
        "Retell's end-to-end latency",
        "The wait is Retell's own end-to-end latency, measured at its server. It leaves out the "
        "trip to the caller. Retell does not say which turn its stage times belong to.",
    )
    ELEVENLABS = (
        "ElevenLabs' time to first audio",
        "The wait is ElevenLabs' own time from silence to first audio, measured at its server. It "
        "leaves out playback and the trip to the caller.",
    )

    def __init__(self, title: str, note: str) -> None:
        self.title, self.note = title, note

    @property
    def is_estimate(self) -> bool:
        return self not in (Extent.FRAMEWORK, Extent.COLUMN, Extent.RECORDING)


_BY_NOTE = {extent.note: extent for extent in Extent} | {
    # As records stored by release 0.1.0 have it.
    "In a recording, the wait ends at the agent's first sound, even if that is a filler.": (
        Extent.RECORDING
    )
}


def extents_in(notes: Iterable[str]) -> list[Extent]:
    return [_BY_NOTE[note] for note in notes if note in _BY_NOTE]
