"""Whether all is well now, for every caller. Silence is not health."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.coverage import OWED_AN_ANSWER, RATE_OUT_OF, STATUS_COVERED
from otelvoice._model.record import PATH
from otelvoice._server.dashboard.source import Intake, Reading, SourceFault
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.budget import DEFAULT_RATES, Budget, Limit
from otelvoice.analysis._results.overview import CLOCK_AHEAD_MS
from otelvoice.analysis._results.worst import commonest_failure
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.wording import figure, length_text, name_of, series, share_text

Status = Literal["good", "warn", "bad"]
Mask = NDArray[np.bool_]

KINDS = (
    *("no_answers", "errors", "over_budget", "incomplete", "silence"),
    *("indexer", "storage", "senders", "clock", "database"),
)
STUCK_AFTER_S = 15

_TURNS_READ = 20_000
_WINDOWS_MS, _FEWEST_LATEST = (60_000, 300_000, 900_000), 10
_BY_CHANCE = 0.002
_UNANSWERED_IN_A_ROW = 4
_FEWEST_ERRORS, _MANY_ERRORS, _FAR_TOO_MANY_ERRORS = 0.02, 0.05, 0.25
_SHORTEST_SILENCE_MS, _SILENCE_IF_UNKNOWN_MS, _GAPS_READ = 60_000, 900_000, 1_000
_DAY_MS = 86_400_000
_FAR_BEHIND_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Problem:
    kind: str
    status: Status
    title: str
    text: str
    since_unix_ms: float | None = None  # of the turns that show it


@dataclass(frozen=True)
class Health:
    status: Status
    title: str
    text: str  # about the latest turns, whatever the status
    problems: list[Problem]  # the worst first


def health(reading: Reading, budget: Budget | None, now_ms: float) -> Health:
    # Turns from a clock that is ahead are judged apart, or they would pass for the latest.
    on_time = reading.latest(Selection(until_ms=now_ms + CLOCK_AHEAD_MS), _TURNS_READ)
    ahead = reading.latest(Selection(since_ms=now_ms + CLOCK_AHEAD_MS), _TURNS_READ)
    groups = list(filter(None, (on_time, ahead))) or [reading.latest(Selection(), _TURNS_READ)]
    intake = reading.intake()
    problems = [*_of_the_server(intake), *_silence(reading, groups[0], intake, now_ms)]
    for turns in filter(None, groups):
        problems += [*_no_answers(turns, budget), *_errors(turns), *_incomplete(turns, budget)]
        problems += [
            found for limit in (budget.limits if budget else ()) for found in _over(turns, limit)
        ]
    problems += [_clock(ahead, now_ms)] if ahead else []
    problems += _of_senders(intake)
    problems.sort(key=lambda problem: problem.status != "bad")
    text = _latest_waits(groups[0], now_ms)
    if problems:
        return Health(problems[0].status, problems[0].title, text, problems)
    return Health("good", "Calls are being answered" + ", within budget" * bool(budget), text, [])


def unknown_health(fault: SourceFault) -> Health:
    text = f"{str(fault).rstrip('.')}."
    return Health("bad", fault.title, "", [Problem("database", "bad", fault.title, text)])


@dataclass(frozen=True)
class _Excess:
    status: Status
    turns: TurnTable
    hits: Mask

    @property
    def count(self) -> str:
        return f"{int(self.hits.sum()):,} of the latest {counted(len(self.turns), 'turn')}"

    @property
    def since_ms(self) -> float | None:
        return None if math.isnan(time := self.turns["time"][0]) else float(time)


def _latest(turns: TurnTable) -> Iterator[slice]:
    """The last minute, five minutes and quarter of an hour, each with ten turns at least."""
    times = np.nan_to_num(turns["time"])
    for length in _WINDOWS_MS:
        yield slice(-max(int((times > times[-1] - length).sum()), _FEWEST_LATEST), None)


def _excess(turns: TurnTable, hits: Mask, allowed: float) -> _Excess | None:
    """Bad if chance cannot explain it and it still goes on. Otherwise, being over is a warning."""
    if not hits.any():
        return None
    windows = list(_latest(turns))
    goes_on = hits[windows[0]].mean() > allowed
    for window in windows:
        some = turns.take(window)
        if goes_on and _is_beyond_chance(hits[window], some, allowed):
            return _Excess("bad", some, hits[window])
    return _Excess("warn", some, hits[window]) if hits[window].mean() > allowed else None


def _is_beyond_chance(hits: Mask, turns: TurnTable, allowed: float) -> bool:
    """Hits in one call count once, and the other turns are scaled down with them."""
    share, allowed = float(hits.mean()), max(allowed, 0.001)
    if share <= allowed:
        return False
    calls = len(np.unique(turns.calls[hits])) if turns.calls.any() else int(hits.sum())
    surprise = share * math.log(share / allowed)
    surprise += (1 - share) * math.log((1 - share) / (1 - allowed)) if share < 1 else 0
    return calls / share * surprise > -math.log(_BY_CHANCE)  # Chernoff's bound on a binomial


def _no_answers(turns: TurnTable, budget: Budget | None) -> Iterator[Problem]:
    if not (owed := turns.with_status(*OWED_AN_ANSWER)):
        return
    hits = owed.has_status("no_reply")
    in_a_row = len(hits) if hits.all() else int(hits[::-1].argmin())
    if in_a_row >= min(_UNANSWERED_IN_A_ROW, len(hits)):
        found: _Excess | None = _Excess("bad", owed.take(slice(-in_a_row, None)), hits[-in_a_row:])
        title = "No turn is being answered"
    else:
        found = _excess(
            owed, hits, (budget.rates if budget else DEFAULT_RATES)["max_no_reply_rate"]
        )
        title = "Callers are getting no answer"
    if found:
        text = f"{found.count} got no answer.{_cause(found)}"
        title = title if found.status == "bad" else "Some callers got no answer"
        yield Problem("no_answers", found.status, title, text, found.since_ms)


def _errors(turns: TurnTable) -> Iterator[Problem]:
    """In turns that a fallback or a retry rescued. The others count as having no answer."""
    if not (turns := turns.take(~turns.has_status("no_reply"))):
        return
    hits = turns["failed"] > 0
    earlier = hits[: list(_latest(turns))[-1].start]
    usual = float(earlier.mean()) if len(earlier) >= 50 else _MANY_ERRORS / 2
    rising = _excess(turns, hits, min(max(2 * usual, _FEWEST_ERRORS), _FAR_TOO_MANY_ERRORS))
    if rising and rising.status == "bad":
        was = f", against {share_text(usual)} before" * (len(earlier) >= 50)
        text = f"{rising.count} had an error{was}.{_cause(rising)}"
        yield Problem("errors", "bad", "Errors are rising", text, rising.since_ms)
    elif many := _excess(turns, hits, _MANY_ERRORS):
        text = f"{many.count} had an error.{_cause(many)}"
        yield Problem("errors", "warn", "Many turns have errors", text, many.since_ms)


def _cause(found: _Excess) -> str:
    failure = commonest_failure(found.turns.take(found.hits))
    return f" The commonest error is “{failure}”." if failure else ""


def _incomplete(turns: TurnTable, budget: Budget | None) -> Iterator[Problem]:
    counted_in = turns.with_status(*RATE_OUT_OF["incomplete"])
    if not counted_in:
        text = "The latest turns are all greetings, or were cut short by the caller."
        yield Problem("no_answers", "warn", "No turn has been answered", text)
        return
    allowed = (budget.rates if budget else DEFAULT_RATES)["max_incomplete_rate"]
    if found := _excess(counted_in, counted_in.has_status("incomplete"), allowed):
        why = found.turns.remarks()[0].most_common(1)
        text = f"{found.count} are incomplete" + (f": {why[0][0]}." if why else ".")
        yield Problem("incomplete", found.status, "Waits cannot be measured", text, found.since_ms)


def _over(turns: TurnTable, limit: Limit) -> Iterator[Problem]:
    metric = limit.metric
    turns = turns.with_status(STATUS_COVERED.get(metric, "answered"))
    if metric.startswith(PATH):
        turns = turns.take(turns["path"] > 0)
        values = turns.path_column(metric.removeprefix(PATH))
    else:
        values = (turns := turns.known(metric))[metric]
    if found := _excess(turns, values > limit.ms, 1 - limit.percent / 100 + 1e-9):
        sample = found.turns.sample(metric)
        measured = figure(sample.percentile(limit.percent), sample.estimated)
        text = (
            f"In the latest {counted(len(found.turns), 'answered turn')}, {name_of(metric)} is "
            f"{measured} ms at p{limit.percent:g}, and its limit is {milliseconds(limit.ms)} ms."
        )
        text += _what_they_spend(found.turns.take(found.hits), turns.take(values <= limit.ms))
        title = "Over budget" if found.status == "bad" else "Over budget lately"
        yield Problem("over_budget", found.status, title, text, found.since_ms)


def _what_they_spend(over: TurnTable, within: TurnTable) -> str:
    """The stage that differs, which need not be the largest."""
    extra = Counter(over.mean_stages())
    extra.subtract(within.mean_stages() if within else dict(extra))
    stage, ms = (extra.most_common(1) or [("unattributed", 0)])[0]
    if stage == "unattributed" or ms < 1:
        return ""
    return f" Those over it spend {milliseconds(ms)} ms more on {name_of(stage)} than the others."


def _silence(
    reading: Reading, turns: TurnTable, intake: Intake, now_ms: float
) -> Iterator[Problem]:
    if intake.left_out and not turns:
        return
    if not turns:
        text = (
            "Spans are coming, but they hold no finished turn that otelvoice knows. For spans of "
            "your own design, start it with --map."
        )
        is_coming = intake.last_received is not None
        none = "The table has no turn, and no span from the last hour." * intake.is_database
        text = text if is_coming else none or "No span has come."
        yield Problem("silence", "warn", "No turns yet", text)
        return
    ends = np.sort(turns.known("end")["end"])
    received_ms = (intake.last_received or 0) * 1000
    is_ahead = len(ends) and ends[0] > now_ms + CLOCK_AHEAD_MS
    last = received_ms if is_ahead or not len(ends) else float(ends[-1])
    usual = _longest_usual_gap(ends)
    allowed = max(4 * usual, _SHORTEST_SILENCE_MS) if usual else _SILENCE_IF_UNKNOWN_MS
    if intake.is_import and not received_ms:
        text = "These turns were imported, and no span has come since."
        yield Problem("silence", "warn", "Not live", text)
    elif not last:
        when = (
            "is from the last hour" if intake.is_database else "has come since the server started"
        )
        yield Problem("silence", "warn", "Not live", f"No span {when}.")
    elif (silent := now_ms - last) > allowed:
        title = f"No turn for {length_text(silent)}"
        if _was_as_quiet_yesterday(reading, last, now_ms):
            yield Problem("silence", "warn", title, "It was as quiet at this time yesterday.")
            return
        text = f"The longest usual gap is {length_text(max(usual, 1_000))}. " * bool(usual)
        if now_ms - received_ms < allowed:
            text += "Spans are still coming, so they are old, hold no turns, or have a slow clock."
        else:
            way = "the database" if intake.is_database else "here"
            text += f"Check that the agent is taking calls, and that its exporter reaches {way}."
        yield Problem("silence", "bad", title, text)


def _longest_usual_gap(ends: NDArray[np.float64]) -> float:
    """Turns from a slow clock are the oldest, and the gap after them must not excuse a silence."""
    recent = ends[ends > ends.max(initial=0) - 30 * _DAY_MS]
    gaps = np.sort(np.diff(recent[len(recent) // 20 :][-_GAPS_READ:]))
    return float(gaps[-1 - len(gaps) // 200]) if len(gaps) >= _FEWEST_LATEST else 0


def _was_as_quiet_yesterday(reading: Reading, last_ms: float, now_ms: float) -> bool:
    """The silence may have begun up to an hour later then."""
    since, until = last_ms - _DAY_MS + min((now_ms - last_ms) / 2, 3_600_000), now_ms - _DAY_MS
    was_running = now_ms - last_ms < _DAY_MS and reading.latest(
        Selection((), since - _DAY_MS, since), 1
    )
    return bool(was_running) and len(reading.latest(Selection((), since, until), 3)) < 3


def _clock(ahead: TurnTable, now_ms: float) -> Problem:
    some = ahead.take(slice(None, None, len(ahead) // 50 + 1)).records()
    services = Counter(str(record.attributes.get("service", "a sender")) for record in some)
    lead = length_text(ahead["time"][-1] - now_ms)
    text = (
        f"{counted(len(ahead), 'turn')} from {series(name for name, _ in services.most_common(3))} "
        f"{'is' if len(ahead) == 1 else 'are'} dated up to {lead} "
        "in the future. They count in the figures, but are judged apart from the latest turns."
    )
    return Problem("clock", "warn", "A sender's clock is ahead", text)


def _of_the_server(intake: Intake) -> Iterator[Problem]:
    if intake.fault:
        yield Problem("storage", "bad", "Spans cannot be stored", f"The server {intake.fault}.")
    if intake.left_out:
        yield Problem("database", "warn", "Not every call is counted", intake.left_out)
    behind = (
        f"{max(intake.behind_bytes / 2**20, 0.1):,.1f} MB of spans are not yet in these figures."
    )
    if intake.stalled_s > STUCK_AFTER_S:
        text = (
            f"It has done nothing for {length_text(intake.stalled_s * 1000)}. "
            + f"{behind} " * bool(intake.behind_bytes)
            + "See the server's log, and restart it: no stored span will be lost."
        )
        yield Problem("indexer", "bad", "The indexer is stuck", text)
    elif intake.behind_bytes > _FAR_BEHIND_BYTES:
        yield Problem("indexer", "warn", "The index is catching up", behind)


def _of_senders(intake: Intake) -> Iterator[Problem]:
    for trouble, count in intake.troubles:
        text = f"In the last 5 minutes, {trouble} ({count:,})."
        yield Problem("senders", "warn", "A sender has a problem", text)


def _latest_waits(turns: TurnTable, now_ms: float) -> str:
    if not (timed := turns.timed):
        return ""
    waits = timed.take(next(_latest(timed))).sample("wait_ms")
    p50, p95 = (figure(ms, waits.estimated) for ms in waits.percentiles((50, 95)))
    text = (
        f"In the latest {counted(len(waits), 'answered turn')}, callers waited {p50} ms at the "
        f"median, and {p95} ms at p95."
    )
    age = now_ms - np.fmax.reduce(turns["end"])
    return text + (
        f" The last turn was {length_text(max(age, 0))} ago." if age > -CLOCK_AHEAD_MS else ""
    )


def with_change(found: Health, title: str) -> Health:
    """A page must not be green above news that callers are worse off than before."""
    return replace(found, status="warn", title=title) if found.status == "good" else found
