"""A recording's speech as Perfetto tracks, under the spans of the same call if there are any."""

from otelvoice._model.turn import NS_PER_MS
from otelvoice.analysis._recordings.alignment import Alignment
from otelvoice.analysis._recordings.call import Call
from otelvoice.analysis._views.perfetto import drawings_of
from otelvoice.exporters._perfetto.details import Details
from otelvoice.exporters._perfetto.events import chrome_trace
from otelvoice.exporters._perfetto.slices import Drawing, Slice, Track, draw_record


def call_timeline(call: Call, alignment: Alignment | None, details: Details) -> bytes:
    def at(seconds: float) -> int:
        return alignment.unix_ns(seconds) if alignment else round(seconds * 1e9)

    recording = call.recording
    slices = [
        Slice(track, name, at(segment.start), at(segment.end), {"recording_s": segment.start})
        for track, name, side in (
            (Track.CALLER_SPEECH, "caller speaks", recording.user),
            (Track.AGENT_SPEECH, "agent speaks", recording.agent),
        )
        for segment in side.speech
    ]
    drawings = list(drawings_of(alignment.call, details)) if alignment else []
    for exchange, record in call.exchanges():
        if not alignment and exchange.utterance and record.at:
            drawings.append(draw_record(record, at(exchange.utterance.end)))
        match = alignment.matches.get(record.position) if alignment else None
        if match and exchange.reply and match.unseen_ms > 0:
            heard, name = (
                at(exchange.reply.start),
                f"missed by the spans: {match.unseen_ms:,.0f} ms",
            )
            slices.append(
                Slice(Track.PLAYBACK, name, heard - round(match.unseen_ms * NS_PER_MS), heard)
            )
    drawings.append(Drawing(None, slices))
    for drawing in drawings:
        drawing.conversation = recording.name
    return chrome_trace(drawings)
