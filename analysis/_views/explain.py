"""What changed, in words."""

from dataclasses import replace

from otelvoice._model.coverage import OWED_AN_ANSWER
from otelvoice._support.numbers import counted, milliseconds, signed
from otelvoice.analysis._results.explain import Explanation
from otelvoice.analysis._results.explain.change import Change, Shift
from otelvoice.analysis._results.explain.labels import Switch
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views.layout import Cell, Table, Tone, View, text_and_tone
from otelvoice.analysis._views.wording import (
    ESTIMATE_MARK,
    figure,
    left_out,
    name_in_sentence,
    name_of,
    sentence,
    series,
    share_text,
)

_NEARLY_ALL = 0.97
_LONGEST_VALUE, _SWITCHES_NAMED = 60, 3


def explanation_view(result: Explanation) -> View:
    others = [f"Also: {' '.join(sentences(other, result))}" for other in result.others]
    return [answer(result), stages_table(result), others, [(text, "dim") for text in basis(result)]]


def with_text(result: Explanation) -> Explanation:
    return replace(result, text=" ".join(text_and_tone(cell)[0] for cell in answer(result)))


def answer(result: Explanation) -> list[Cell]:
    """The headline comes first."""
    if not result.changed:
        return _no_change(result)
    first, *rest = sentences(result, result)
    return [(first, tone_of(result)), *rest]


def tone_of(change: Change) -> Tone:
    if not change.is_worse:
        return "good"
    return "warn" if change.kind == "mix" or change.is_over else "bad"


def sentences(change: Change, whole: Explanation) -> list[str]:
    when, is_over = _when(change, whole), change.is_over
    if change.mix:
        return [*_mix(change, when), *_switches(change)]
    labels = _labels(change)
    said = []
    if change.change_ms is not None:
        who = f"callers with {labels}" if labels else "callers"
        verb = "waited" if is_over else "have come to wait" if change.gradual else "wait"
        said.append(f"{who} {verb} {_longer(change.change_ms, change.estimated)}")
    turns = f"turns with {labels}" if labels else "turns"
    for shift, verbs in (
        (change.unanswered, ("get no answer", "got no answer")),
        (change.failed, ("have an error", "had an error")),
    ):
        if shift and not (shift is change.failed and _says_the_same(shift, change.unanswered)):
            was = f"{'up' if shift.change > 0 else 'down'} from {share_text(shift.before)}"
            clause = f"{share_text(shift.after)} of {turns} {verbs[is_over]}, {was}"
            is_main = change.kind == "unanswered" and shift is change.unanswered
            said.insert(0 if is_main else len(said), clause)
    lines = [f"{when}, {said[0]}.", *map(sentence, said[1:]), *_stages(change)]
    lines += [
        f"Within {name_of(change.stages[0])}, the time for {name_in_sentence(kind)} went from "
        f"{milliseconds(ms.before)} to {milliseconds(ms.after)} ms."
        for kind, ms in change.path_ms.items()
    ]
    lines += [f"The commonest error is “{change.what_failed}”."] * bool(change.what_failed)
    lines += ["It rose gradually, with no sudden step."] * change.gradual
    return lines + _switches(change)


def stages_table(change: Change) -> Table:
    rows: list[list[Cell]] = [
        [
            name_of(stage),
            *map(milliseconds, (ms.before, ms.after)),
            signed(ms.change),
            (stage, "dim"),
        ]
        for stage, ms in change.stage_ms.items()
    ]
    return Table(["Mean time (ms)", "before", "after", "change", "name in budgets"], rows, "<>>><")


def basis(result: Explanation) -> list[str]:
    if not result.could_search:
        return []
    labels = result.labels_searched
    by = f", by {series(labels)}" if labels else ", with no label to tell callers apart"
    searched = (
        f"{counted(result.turns_searched, 'turn')} in {counted(result.calls_searched, 'call')}"
    )
    if result.turns_searched < result.turns["total"]:
        searched += f" (of {result.turns['total']:,} turns)"
    last = utc_text(result.last_unix_ms)
    lines = [f"Searched {searched}{f' up to {last[:16]} UTC' if last else ''}{by}."]
    lines += left_out(dict.fromkeys(result.turns, 0) | {"incomplete": result.turns["incomplete"]})
    if result.has_few_calls and not result.changed:
        lines.append("With so few calls, only a very large change would show.")
    return lines + [ESTIMATE_MARK] * result.estimated


def _no_change(result: Explanation) -> list[Cell]:
    lines: list[Cell] = []
    turns, owed = result.turns, sum(result.turns[status] for status in OWED_AN_ANSWER)
    if turns["total"] and not turns["answered"]:
        lines.append(("No turn was answered in all this time.", "bad"))
    if not result.could_search:
        found = counted(turns["total"], "turn")
        return [*lines, (f"Too few calls ({found}) to tell whether anything changed.", "warn")]
    span = ""
    if result.first_unix_ms and result.last_unix_ms:
        ends = (_time(ms, result) for ms in (result.first_unix_ms, result.last_unix_ms))
        span = " between {} and {} UTC".format(*ends)
    lines.append((f"No {'sudden ' * bool(result.drift)}change was found{span}.", "bold"))
    if drift := result.drift:
        low, high = milliseconds(drift.low_ms), milliseconds(drift.high_ms)
        why = ", mostly with the mix of callers" * drift.is_mix
        lines.append(f"The median wait drifted slowly between {low} and {high} ms{why}.")
    if turns["answered"] and turns["no_reply"]:
        lines.append(f"{turns['no_reply']:,} of {owed:,} turns got no answer.")
    return lines


def _mix(change: Change, when: str) -> list[str]:
    assert change.mix
    share, verb = change.mix.share, "waited" if change.is_over else "wait"
    return [
        f"{when}, callers {verb} {_longer(change.change_ms or 0, change.estimated)} on average, "
        "because the mix of callers changed.",
        f"Callers with {_labels(change)} went from {share_text(share.before)} to "
        f"{share_text(share.after)} of turns, and they wait "
        f"{_longer(change.mix.extra_ms, change.estimated)} than the others.",
        "The system's own speed does not account for it.",
    ]


def _stages(change: Change) -> list[str]:
    if change.change_ms is None:
        return []
    if not change.stages:
        return ["No single stage accounts for it."]
    first, *others = change.stages
    ms, is_over = change.stage_ms[first].change, change.is_over
    verb = "was" if is_over else "is"
    if not others and _NEARLY_ALL < ms / change.change_ms < 1 / _NEARLY_ALL:
        return [f"All of that {verb} {name_of(first)}."]
    if all(0 < change.stage_ms[stage].change / change.change_ms <= 1 for stage in change.stages):
        text = f"{milliseconds(abs(ms))} ms of that {verb} {name_of(first)}"
        rest = (
            f"{milliseconds(abs(change.stage_ms[s].change))} ms {verb} {name_of(s)}" for s in others
        )
        return [f"{series([text, *rest])}."]
    parts = (f"{_longer(change.stage_ms[s].change)} for {name_of(s)}" for s in change.stages)
    return [f"They wait {series(parts)}."]


def _switches(change: Change) -> list[str]:
    return [_switch(one) for one in change.at_that_time[:_SWITCHES_NAMED]]


def _switch(one: Switch) -> str:
    if one.before is not None:
        return f"{one.label} went from {_short(one.before)} to {_short(one.after)} at that time."
    shares = f"from {share_text(one.share_before)} to {share_text(one.share_after)}"
    return f"{one.label}={_short(one.after)} went {shares} of turns at that time."


def _says_the_same(failed: Shift, unanswered: Shift | None) -> bool:
    return unanswered is not None and abs(failed.change - unanswered.change) < 0.05


def _when(change: Change, whole: Explanation) -> str:
    if change.since_unix_ms is None:
        return f"From turn {change.since_turn:,} " + (
            f"to turn {change.until_turn:,}" if change.is_over else "on"
        )
    since = _time(change.since_unix_ms, whole)
    if change.until_unix_ms is None:
        return f"Since {'about ' * change.gradual}{since} UTC"
    return f"From {since} to {_time(change.until_unix_ms, whole)} UTC"


def _time(unix_ms: float, whole: Explanation) -> str:
    """With the date if it is not that of the last turn, and with seconds if minutes are few."""
    first, last = whole.first_unix_ms or 0, whole.last_unix_ms or 0
    has_one_date = (utc_text(unix_ms) or "")[:10] == (utc_text(last) or "")[:10]
    return (utc_text(unix_ms) or "?")[11 * has_one_date : 19 if last - first < 600_000 else 16]


def _labels(change: Change) -> str:
    return " and ".join(f"{key}={_short(value)}" for key, value in change.where.items())


def _longer(ms: float, estimated: bool = False) -> str:
    return f"{figure(abs(ms), estimated)} ms {'longer' if ms > 0 else 'less'}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
