"""Records each final turn in the histograms of an OpenTelemetry meter provider."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from opentelemetry.metrics import MeterProvider
from opentelemetry.sdk.trace import ReadableSpan

from otelvoice._assembly.live import MAX_WAITING, LiveRecords
from otelvoice._frameworks import dialects
from otelvoice._model.metrics import Counted, Instrument, MetricLabels, observations
from otelvoice._support.pacing import paced
from otelvoice._support.version import VERSION
from otelvoice.exporters._base import DELAYS, BufferingExporter, Urgency
from otelvoice.exporters._sdk import from_sdk

_TURNS_REMEMBERED = 5 * MAX_WAITING


class MetricsExporter(BufferingExporter):
    """`provider` gives None for as long as the app has no meter provider."""

    def __init__(self, provider: Callable[[], MeterProvider | None]) -> None:
        self._provider = provider
        self._recorders: dict[Instrument, Callable[[float, dict[str, str]], None]] = {}
        self._labels = MetricLabels()
        super().__init__()

    def _reset(self) -> None:
        self._live = LiveRecords(dialects())
        self._counted: OrderedDict[Hashable, Counted] = OrderedDict()

    def _has_unwritten(self) -> bool:
        return self._live.waiting

    def _write(self, spans: list[ReadableSpan], urgency: Urgency) -> bool:
        if (provider := self._provider()) is None:
            return True
        for span in paced(spans):
            self._live.add(from_sdk(span))
        for record, turn in paced(self._live.take(**DELAYS[urgency])):
            key = hash((record.trace_id, record.span_id, record.position))
            counted = self._counted.get(key, Counted.NOT_YET)
            self._counted[key] = counted | Counted.after(record)
            if len(self._counted) > _TURNS_REMEMBERED:
                self._counted.popitem(last=False)
            service, language = self._labels.of(record)
            for instrument, name, value in observations(record, turn, counted):
                labels = {"service": service, "language": language}
                if instrument.label and name:
                    labels[instrument.label] = name
                self._recorder(provider, instrument)(value, labels)
        return True

    def _recorder(
        self, provider: MeterProvider, instrument: Instrument
    ) -> Callable[[float, dict[str, str]], None]:
        if instrument not in self._recorders:
            meter = provider.get_meter("otelvoice", VERSION)
            about = instrument.name, instrument.unit, instrument.description
            buckets = instrument.buckets
            self._recorders[instrument] = (
                meter.create_histogram(*about, explicit_bucket_boundaries_advisory=buckets).record
                if buckets
                else meter.create_counter(*about).add
            )
        return self._recorders[instrument]
