"""A report, in words: the answer first, then the detail."""

from otelvoice._model.record import DURATION_FIELDS, STAGES
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.insights import Tail
from otelvoice.analysis._results.report import Group, Metric, Report
from otelvoice.analysis._turns.extents import extents_in
from otelvoice.analysis._turns.statistics import nearest_rank
from otelvoice.analysis._views.advice import changes_to_make, settings_table
from otelvoice.analysis._views.budget import budget_headline, budget_table
from otelvoice.analysis._views.layout import Cell, Table, View
from otelvoice.analysis._views.parts import RAN_AHEAD, parts_by_stage
from otelvoice.analysis._views.summary import (
    basis,
    how_long_callers_wait,
    how_often_it_cuts_in,
    stage_name,
    what_to_try,
    where_the_time_goes,
)
from otelvoice.analysis._views.wording import (
    ESTIMATE_MARK,
    figure,
    name_in_sentence,
    name_of,
    range_text,
    series,
    wait_of,
)

GROUPS_SHOWN, GROUPS_ON_A_PAGE = 12, 100
_NOTES_SHOWN, _TURNS_NAMED, _LONGEST_LABEL = 3, 3, 28
_LONGEST_FAILURE = 120
_PERCENTILES, _KEY_TITLE = ("p50", "p95", "p99"), "name in budgets"
_ASIDES = (
    *("perceived_ms", "transcript_ms", "llm_ttft_ms", "tool_ms", "tts_ttfa_ms"),
    *("retry_ms", "chunk_fill_ms", "discarded_ms", "barge_in_ms", "waited_ms", "loop_lag_ms"),
    *("transport_ms", "greeting_ms", "gap_ms"),
)
# Each of these gets a row only where it differs from the other.
_OFTEN_EQUAL = {
    "perceived_ms": "heard_ms",
    "llm_ttft_ms": "llm_first_token",
    "tts_ttfa_ms": "first_audio_after_token",
}
_KIND_OF_FIELD = {"llm_ttft_ms": "llm", "tts_ttfa_ms": "tts", "transport_ms": "transport"}


def report_view(report: Report) -> View:
    return [*figures_view(report, how_long_callers_wait(report)), changes_to_make(report)]


def figures_view(report: Report, first_sentence: Cell) -> View:
    return [
        [first_sentence, *opening(report), *what_to_try(report)],
        *([budget_table(report)] if report.budget else []),
        *details(report),
        caveats(report),
    ]


def opening(report: Report) -> list[Cell]:
    """What follows the first sentence."""
    lines = [budget_headline(report.budget)] if report.budget else []
    return [*lines, where_the_time_goes(report)] if report.metrics["wait_ms"].n else lines


def details(report: Report, most_groups: int = GROUPS_SHOWN) -> View:
    groups, hidden = report.groups[:most_groups], report.group_count - most_groups
    return [
        _stages(report),
        _others(report),
        settings_table(report),
        _groups(groups) if groups else [],
        [f"Not shown: {counted(hidden, 'smaller group')}. --json has them all."] * (hidden > 0),
        how_often_it_cuts_in(report) + _slow_turns(report.tail) + _patterns(report),
    ]


def _stages_shown(report: Report) -> list[str]:
    return [key for key in ("wait_ms", *STAGES * report.has_stages) if report.metrics[key].max]


def _others_shown(report: Report) -> list[str]:
    """The other metrics that the app has, unless a row would repeat another's."""
    metrics, keys = report.metrics, _ASIDES if _stages_shown(report) else DURATION_FIELDS

    def is_repeat(key: str) -> bool:
        twins = metrics.get(_OFTEN_EQUAL.get(key, "")), report.path.get(_KIND_OF_FIELD.get(key, ""))
        if key == "tool_ms" and "tool" in report.path:  # that counts the turns with no tool too
            return milliseconds(metrics[key].max) == milliseconds(report.path["tool"].max)
        return any(twin and _is_same(metrics[key], twin) for twin in twins)

    shown = [key for key in keys if metrics[key].max and not is_repeat(key)]
    return shown + ["framework_wait_ms"] * bool(report.disagreements)


def _is_same(one: Metric, other: Metric) -> bool:
    return all(
        milliseconds(getattr(one, at)) == milliseconds(getattr(other, at)) for at in _PERCENTILES
    )


def _parts(report: Report) -> dict[str | None, list[str]]:
    kinds = {kind: _percentiles(metric) for kind, metric in report.path.items() if metric.max}
    stages = {stage: _percentiles(report.metrics[stage]) for stage in _stages_shown(report)}
    return parts_by_stage(kinds, stages) if report.has_stages else {}


def _stages(report: Report) -> Table:
    rows: list[list[Cell]] = []
    for key in _stages_shown(report):
        metric, name, share = report.metrics[key], stage_name(report, key), report.shares.get(key)
        if metric.n != report.turns["answered"]:
            name += f" ({counted(metric.n, 'turn')})"
        cells = ["  " * (key in STAGES) + name, *_percentiles(metric)]
        rows.append([*cells, "" if share is None else f"{share:.0%}", (key, "dim")])
        for kind in _parts(report).get(key, ()):
            name = name_of(kind)
            rows.append(["    " + name, *_percentiles(report.path[kind]), "", (kind, "dim")])
    header = ["Time (ms)", *_PERCENTILES, "share" * report.has_stages, _KEY_TITLE]
    return Table(header, rows, "<>>>><")


def _others(report: Report) -> Table:
    rows: list[list[Cell]] = []
    others = {kind: report.path[kind] for kind in _parts(report).get(None, ())}
    for key, metric in (
        others | {key: report.metrics[key] for key in _others_shown(report)}
    ).items():
        rows.append([name_of(key), *_percentiles(metric), f"{metric.n:,}", (key, "dim")])
    return Table(["Also measured (ms)", *_PERCENTILES, "turns", _KEY_TITLE], rows, "<>>>><")


def _percentiles(metric: Metric) -> list[str]:
    return [figure(ms, metric.estimated) for ms in (metric.p50, metric.p95, metric.p99)]


def _groups(groups: list[Group]) -> Table:
    rows = [
        [
            *(_shorten("(not set)" if value is None else value) for value in group.by.values()),
            f"{group.turns['answered']:,} of {group.turns['total']:,}",
            *_percentiles(group.metrics["wait_ms"]),
            name_of(group.largest_stage or "-"),
        ]
        for group in groups
    ]
    header = [*groups[0].by, "turns answered", "wait p50 (ms)", "p95", "p99", "largest part"]
    return Table(header, rows, "<" * len(groups[0].by) + ">>>><")


def _slow_turns(tail: Tail | None) -> list[Cell]:
    if tail is None:
        return []
    if tail.extra_ms < 1:
        return _worst_turns(tail) * any(turn.status == "no_reply" for turn in tail.worst)
    subject = "turn waits" if tail.n == 1 else "5% of turns wait on average"
    text = f"The slowest {subject} {milliseconds(tail.extra_ms)} ms longer than a typical turn"
    largest = [(k, ms) for k, ms in tail.extra_by_kind_ms.items() if ms > tail.extra_ms / 10][:2]
    if largest and len(tail.extra_by_kind_ms) > 1:
        spent = [f"{milliseconds(ms)} ms more on {name_in_sentence(kind)}" for kind, ms in largest]
        spent += ["less on other work"] * (sum(ms for _, ms in largest) > tail.extra_ms + 1)
        text += f", spending {series(spent)}"
    return [f"{text}.", *_worst_turns(tail)]


def _worst_turns(tail: Tail) -> list[Cell]:
    named = [
        f"{_shorten(turn.id or 'one with no id')} ({wait_of(turn)}"
        + (f"; {turn.what_failed[:_LONGEST_FAILURE]})" if turn.what_failed else ")")
        for turn in tail.worst[:_TURNS_NAMED]
    ]
    return [f"The ids of the slowest turns are {series(named)}."]


def _patterns(report: Report) -> list[Cell]:
    sentences = {
        "slow_first_turn": "The first turn of a call waits {} ms longer than later turns{}.",
        "growing_wait": "The wait grows by {} ms with each turn of a call{}.",
    }
    return [
        sentences[pattern.name].format(
            milliseconds(pattern.ms),
            f", mostly because of {name_in_sentence(pattern.mostly)}"
            if pattern.mostly and report.has_stages
            else "",
        )
        for pattern in report.patterns
    ]


def caveats(report: Report) -> list[Cell]:
    wait, lines = report.metrics["wait_ms"], basis(report)
    extents = [note for note in report.notes if extents_in([note])]  # `basis` has these
    if (unplayed := wait.n - report.metrics["heard_ms"].n) and not extents:
        some = f" in {counted(unplayed, 'turn')}" * (unplayed < wait.n)
        lines.append(f"Playback was not measured{some}, so the wait stops at the first audio.")
    lines += [(warning, "warn") for warning in _unaccounted(report)]
    if odd := report.disagreements:
        theirs, ours = milliseconds(odd.framework_wait_ms), milliseconds(odd.wait_ms)
        warning = (
            f"The framework's own figure differs from its spans in {counted(odd.count, 'turn')}, "
            f"and this report uses the spans. In turn {odd.worst_id} the framework says "
            f"{theirs} ms, and its spans say {ours} ms."
        )
        lines.append((warning, "warn"))
    notes = _precision(wait)
    shown = _stages_shown(report) + _others_shown(report)
    notes += [RAN_AHEAD] * any(
        (report.path[kind].p50 or 0) > (report.metrics[stage].p50 or 0) + 1
        for stage, kinds in _parts(report).items()
        for kind in kinds
        if stage
    )
    notes += [ESTIMATE_MARK] * any(report.metrics[key].estimated for key in shown)
    notes += [note for note in report.notes if note not in extents][:_NOTES_SHOWN]
    return lines + [(note, "dim") for note in notes]


def _unaccounted(report: Report) -> list[str]:
    replies, speech = report.unaccounted["replies"], report.unaccounted["speech"]
    warnings = [
        f"The agent replied {counted(replies, 'time')} to speech that no record accounts for. "
        "Spans may be missing, and those waits are not in this report."
    ] * bool(replies)
    return warnings + [
        f"The caller spoke {counted(speech, 'time')} with no record that covers it. "
        "The STT may have missed it, or spans may be missing."
    ] * bool(speech)


def _precision(wait: Metric) -> list[str]:
    if not wait.n:
        return []
    slowest = [f"p{percent}" for percent in (95, 99) if nearest_rank(percent, wait.n) == wait.n]
    bounded = [
        f"the true {name} is {range_text(interval)} ms"
        for name, interval in (("p50", wait.p50_interval), ("p95", wait.p95_interval))
        if None not in interval
    ]
    lines = [f"With 95% confidence, {series(bounded)}."] if bounded else []
    if slowest:
        verb = "are" if len(slowest) > 1 else "is"
        lines.append(f"With so few turns, {series(slowest)} {verb} simply the slowest turn.")
    return lines if bounded else ["Too few turns for a confidence interval.", *lines]


def _shorten(text: str) -> str:
    half = (_LONGEST_LABEL - 3) // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}...{text[-half:]}"
