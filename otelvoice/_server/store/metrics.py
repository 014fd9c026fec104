"""What `/metrics` shows. Plain counts, as the SDK's histograms are too slow for 10,000 spans/s."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from otelvoice._model.coverage import OWED_AN_ANSWER, STATUS_COVERED
from otelvoice._model.metrics import Counted, Instrument, MetricLabels, observations
from otelvoice._model.record import Record
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._results.budget import Budget

Labels = tuple[str, ...]


class Metrics(Collector):
    def __init__(self, budget: Budget | None) -> None:
        self._limits = budget.limits if budget else []
        self._no_reply_rate = budget.rates["max_no_reply_rate"] if budget else None
        self._cut_off_rate = budget.rates.get("max_cut_off_rate") if budget else None
        self._labels = MetricLabels()
        # A count for each bucket, and then the sum.
        self._series: dict[Instrument, dict[Labels, list[float]]] = defaultdict(dict)
        self._judged: Counter[Labels] = Counter()
        self._over: Counter[Labels] = Counter()

    def observe(self, record: Record, turn: TurnFacts, counted: Counted) -> None:
        service, language = self._labels.of(record)
        for instrument, name, value in observations(record, turn, counted):
            series, labels = self._series[instrument], (service, language, name or "")
            if (counts := series.get(labels)) is None:
                counts = series[labels] = [0] * (len(instrument.buckets) + 2)
            counts[bisect_left(instrument.buckets, value)] += 1
            counts[-1] += value
        for limit in self._limits:
            is_new = not counted or (
                limit.metric == "barge_in_ms" and not counted & Counted.BARGE_IN
            )
            ms = record.metric(limit.metric)
            if (
                is_new
                and record.status == STATUS_COVERED.get(limit.metric, "answered")
                and ms is not None
            ):
                self._judge((service, limit.metric, f"p{limit.percent:g}"), ms > limit.ms)
        if self._no_reply_rate is not None and not counted and record.status in OWED_AN_ANSWER:
            self._judge((service, "no_reply", "rate"), record.status == "no_reply")
        if self._cut_off_rate is not None:
            labels = service, "cut_off", "rate"
            self._judged[labels] += not counted and (
                record.status == "answered" or bool(record.cut_off)
            )
            self._over[labels] += bool(record.cut_off) and not counted & Counted.CUT_OFF

    def _judge(self, labels: Labels, is_over: bool) -> None:
        self._judged[labels] += 1
        self._over[labels] += is_over

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        for instrument, series in self._series.items():
            yield _family(instrument, series)
        for name, about, counts in (
            ("voice_budget_turns", "Turns checked against a limit of the budget", self._judged),
            ("voice_budget_over", "Turns that were over a limit of the budget", self._over),
        ):
            family = CounterMetricFamily(name, about, labels=("service", "limit", "at"))
            for labels, count in counts.items():
                family.add_metric(labels, count)
            yield family
        about = "The share of turns that may be over a limit"
        allowed = GaugeMetricFamily("voice_budget_allowed_ratio", about, labels=("limit", "at"))
        for metric, percent in dict.fromkeys((each.metric, each.percent) for each in self._limits):
            allowed.add_metric((metric, f"p{percent:g}"), round(1 - percent / 100, 9))
        for name, rate in (("no_reply", self._no_reply_rate), ("cut_off", self._cut_off_rate)):
            if rate is not None:
                allowed.add_metric((name, "rate"), rate)
        yield allowed


def _family(instrument: Instrument, series: dict[Labels, list[float]]) -> Metric:
    name = instrument.name.replace(".", "_") + "_seconds" * (instrument.unit == "s")
    names = ["service", "language", *filter(None, [instrument.label])]
    if not instrument.buckets:
        counter = CounterMetricFamily(name, instrument.description, labels=names)
        for labels, counts in series.items():
            counter.add_metric(labels, counts[-1])
        return counter
    histogram = HistogramMetricFamily(name, instrument.description, labels=names)
    bounds = [*(str(float(bound)) for bound in instrument.buckets), "+Inf"]
    for labels, (*counts, total) in series.items():
        histogram.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
    return histogram
