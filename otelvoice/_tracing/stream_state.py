"""What a stage knows of the streams that carry its output."""

from __future__ import annotations

from otelvoice._model.turn import Work
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.items.classify import Item

# After this many items of unknown shape we stop looking for a known one, as looking takes time.
_MAX_UNKNOWN_ITEMS = 32


class StreamState:
    """Shared by all the streams of one stage. Its own times are on the monotonic clock, in ns."""

    def __init__(self, work: Work, clock: Clock) -> None:
        self.work, self._clock = work, clock
        self.items = 0
        self.last_item: int | None = None
        self.consumer_wait = 0
        self.awaits_output = work.first_output is None
        self.reader: object = None  # the task or thread that last asked for an item
        self.input: StreamState | None = None  # the stream that this one's source reads from
        self._had_silence = False
        self._unknown_items = 0

    @property
    def last_item_time(self) -> int | None:
        """In Unix nanoseconds."""
        return None if self.last_item is None else self._clock.offset + self.last_item

    def note(self, latest: Item) -> None:
        """Silence or an unknown item stands for the first output, until real output follows."""
        work = self.work
        is_provisional = work.first_estimated or (self._had_silence and not self._unknown_items)
        if work.first_output is not None and not is_provisional:
            self.awaits_output = False  # the app has called `first()`
        elif latest is Item.OUTPUT:
            self.awaits_output = False
            self._take_latest_as_first()
        elif latest is Item.SILENCE:
            if work.first_output is None:
                self._take_latest_as_first()
            self._had_silence = True
        elif latest is Item.UNKNOWN:
            if not self._unknown_items:
                self._take_latest_as_first()
            # It may have been real output, so even a later, known item gives only an estimate.
            work.first_estimated = True
            self._unknown_items += 1
            self.awaits_output = self._unknown_items < _MAX_UNKNOWN_ITEMS

    def _take_latest_as_first(self) -> None:
        self.work.first_output, self.work.leading_silence = self.last_item_time, self._had_silence
        if self.input:
            self.work.input_ready = self.input.work.end or self.input.last_item_time
