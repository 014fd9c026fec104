"""Decides which of a table's times is the wait. Where two readings differ, it refuses."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from otelvoice.analysis._sources.cells import typical
from otelvoice.analysis._sources.column_options import option
from otelvoice.analysis._sources.tables.durations import ROUNDING_MS, Parts
from otelvoice.analysis._sources.tables.times import (
    BRIEFEST_WAIT_MS,
    LLM_ROLES,
    SOUNDS,
    TTS_ROLES,
    Timed,
    Times,
    agree,
    mostly,
    require_unit,
)
from otelvoice.analysis._sources.tables.wrong_units import SHORTEST_STAGE_MS, SHORTEST_WAIT_MS
from otelvoice.analysis._sources.vocabulary import PLAIN_WAITS, WAITS, Role
from otelvoice.analysis._turns.extents import Extent
from otelvoice.analysis._turns.table import Floats

_LONGEST_VAD_MS = 1_000  # of the silence after which a detector says that speech has ended
_SLOWEST_TTS_MS = 700
_BARE_FIRSTS = ("ttfb", "first byte", "first chunk", "first frame")
_FIRSTS = (Role.ENDPOINT, Role.LLM_FIRST, Role.TTS_FIRST)
_BETWEEN = (Role.HOOK, Role.RETRIEVE, Role.BUFFER, Role.PLAYBACK)
_MAY_BE_IN_A_SUM = (Role.ENDPOINT, Role.TRANSCRIPT, Role.ASR, Role.TOOL, *_BETWEEN)
_LIVEKIT_NAMES = ("eou", "end utterance", "end turn")


@dataclass
class Wait:
    total: Timed
    extent: Extent | None
    played: bool = False  # it runs to playback, and not to first audio
    terms: list[Role] = field(default_factory=list)  # if it is the sum of these parts

    def lacks_a_term(self, wait_ms: float, parts: Parts) -> bool:
        """Apps add 0 for a part that they never got."""
        if all(role in parts for role in self.terms if role in _FIRSTS):
            return False
        return not wait_ms > sum(parts.get(role, 0) for role in self.terms) + ROUNDING_MS


def find_wait(times: Times) -> Wait | None:
    """None if nothing in the table can be the wait. It settles the roles of `times.parts` too."""
    wait = _chosen(times) or _from_instants(times) or _from_a_column(times)
    wait = wait or _from_a_loose_name(times) or _from_parts(times)
    if wait:
        _settle_transcription(times, wait)
        _settle_running_totals(times, wait)
    return wait


def _chosen(times: Times) -> Wait | None:
    for name in ("heard_ms", "wait_ms", "e2e_ms"):
        if total := times.fields.pop(name, None):
            require_unit(times, name, total, SHORTEST_WAIT_MS)
            wait = _described(times, total)
            if name != "wait_ms" and wait.extent is Extent.UNSTATED:
                wait.extent = Extent.COLUMN  # the user has said where it stops
            wait.played = name == "heard_ms"
            times.instants = {n: t for n, t in times.instants.items() if n not in SOUNDS}
            return wait
    endpoint = times.parts.get(Role.ENDPOINT)
    for name in ("playback_ms", "first_audio_ms"):  # these count from the endpoint
        if endpoint and (rest := times.fields.get(name)):
            require_unit(times, name, rest, SHORTEST_WAIT_MS)
            return Wait(_sum([endpoint, rest]), Extent.COLUMN, played=name == "playback_ms")
    return None


def _from_instants(times: Times) -> Wait | None:
    name = next((name for name in SOUNDS if name in times.instants), None)
    if name is None:
        return None
    gap, others = times.instants[name], times.waits
    is_coarse = bool(np.all(np.nan_to_num(gap.ms) % 1000 == 0)) and not gap.is_chosen
    is_repeated = any(agree(other.ms, gap.ms) for other in others)
    is_second_best = is_coarse or (times.origin_is_late and not is_repeated)
    if others and is_second_best and not gap.is_chosen:
        times.instants.clear()
        return None
    require_unit(times, name, gap, SHORTEST_WAIT_MS)
    sounds = [times.instants[sound].ms for sound in SOUNDS if sound in times.instants]
    for other in () if gap.is_chosen else others:
        is_same = any(agree(other.ms, sound) for sound in sounds)
        if other.role in PLAIN_WAITS and not (is_same or _runs_to_the_end(other, gap)):
            times.refuse(
                f"the wait may be {other.name}, or the time until {gap.name}, and they differ",
                option("wait_ms", other.name),
                option(name, gap.name),
            )
    extent = Extent.LATE_START if times.origin_is_late else None
    return Wait(gap, Extent.WHOLE_SECONDS if is_coarse else extent, name == "playback_start")


def _from_a_column(times: Times) -> Wait | None:
    if not times.waits:
        return None
    best, *others = sorted(times.waits, key=_rank)
    require_unit(times, "wait_ms", best, SHORTEST_WAIT_MS)
    rivals = [other for other in others if _is_rival(times, best, other)]
    rivals += [other for other in times.unknown if _is_private_rival(times, best, other)]
    if best.role is Role.END_TO_END:
        rivals += [other for other in _first_bytes(times) if _runs_to_the_end(best, other)]
    if rivals:
        columns = [best, *rivals]
        medians = " and ".join(f"{c.name} (median {c.typical:,.0f} ms)" for c in columns)
        times.refuse(
            f"{medians} could each be the wait from the end of speech to the answer",
            *(option("wait_ms", column.name) for column in columns),
        )
    if best.name == "first_audio_ms" and "endpoint_ms" in (p.name for p in times.parts.values()):
        times.refuse(
            "first_audio_ms may count from the end of speech or, as in otelvoice's own records, "
            "from the endpoint",
            option("wait_ms", best.name),
            option(best.name, best.name),
        )
    wait = _checked(times, best)
    if best.name == "heard_ms":
        wait.played = True
        times.fields |= {other.name: other for other in others if other.name == "e2e_ms"}
    return wait


def _checked(times: Times, total: Timed) -> Wait:
    wait = _described(times, total)
    if total.role is not Role.VOICE_TO_VOICE:
        _require_no_lengths(times, total)
    if wait.extent in (Extent.UNSTATED, Extent.WHOLE_STAGES):
        _require_first_audio(times, wait)
    return wait


def _from_a_loose_name(times: Times) -> Wait | None:
    """`agent_latency` is the wait if it is long enough, and cannot be the LLM's missing time."""
    named = [each for each in times.unknown if each.sources[0].meaning.is_perhaps_the_wait]
    if len(named) != 1 or (best := named[0]).typical < BRIEFEST_WAIT_MS:
        return None
    if any(_is_private_rival(times, best, other) for other in times.unknown):
        return None
    if times.parts or times.doubtful:
        if not times.first_of(LLM_ROLES):
            return None
        parts = _sum_of_parts(times).ms
        if not mostly(best.ms >= parts - ROUNDING_MS, best.ms, parts):
            return None
    require_unit(times, "wait_ms", best, SHORTEST_WAIT_MS)
    return _checked(times, best)


def _rank(column: Timed) -> tuple[int, bool, int, float]:
    role = Role.VOICE_TO_VOICE if column.name == "heard_ms" else column.role
    known = int(np.count_nonzero(column.ms > 0))
    return WAITS.index(role or Role.TOTAL), column.name != "heard_ms", -known, column.typical


def _is_rival(times: Times, best: Timed, other: Timed) -> bool:
    if agree(best.ms, other.ms) or (best.name, other.name) == ("heard_ms", "e2e_ms"):
        return False
    if best.role is Role.VOICE_TO_VOICE:
        is_earlier = best.typical < other.typical < best.typical + _LONGEST_VAD_MS
        return other.role is best.role or (
            other.role is not Role.TOTAL and is_earlier and _is_offset(best, other)
        )
    if best.role is Role.END_TO_END and other.typical < best.typical:
        return _terms_of(times, other) is None  # a sum of stages is known to fall short
    if other.role is not Role.TOTAL or best.role is Role.TOTAL:
        return True
    if best.role is Role.END_TO_END:
        is_near = other.typical < best.typical + _LONGEST_VAD_MS
        return (is_near and _is_offset(best, other)) or _may_be_a_term(times, best, other)
    endpoint = times.parts.get(Role.ENDPOINT)
    starts_earlier = endpoint and agree(best.ms + endpoint.ms, other.ms)
    return best.role is Role.RESPONSE or bool(starts_earlier) or not _runs_to_the_end(other, best)


def _may_be_a_term(times: Times, e2e: Timed, total: Timed) -> bool:
    """Some people write `e2e` for the end-of-utterance delay, and add the LLM and the TTS to it."""
    firsts = [times.parts[role].ms for role in _FIRSTS[1:] if role in times.parts]
    if not firsts or Role.ENDPOINT in times.parts:
        return False
    added, services = total.ms - e2e.ms, np.sum(firsts, axis=0)
    if len(firsts) == 2:
        return agree(added, services)
    return e2e.typical < _SLOWEST_TTS_MS and typical(added - services) < _LONGEST_VAD_MS


def _first_bytes(times: Times) -> list[Timed]:
    """A bare `ttfb` or `first_chunk` that is too slow for a TTS may be the whole pipeline's."""
    return [
        column
        for column in (*times.parts.values(), *times.unknown)
        if column.sources[0].meaning.words in _BARE_FIRSTS and column.typical > _SLOWEST_TTS_MS
    ]


def _is_offset(a: Timed, b: Timed) -> bool:
    """As when one starts at the voice detector's event, a fixed time after the other."""
    return agree(a.ms + (b.typical - a.typical), b.ms, within_ms=40)


def _runs_to_the_end(longer: Timed, wait: Timed) -> bool:
    return longer.typical > wait.typical + _LONGEST_VAD_MS


def _is_private_rival(times: Times, best: Timed, other: Timed) -> bool:
    """A column with an unknown name may be the real wait, if it rises and falls with this one."""
    if best.role is Role.VOICE_TO_VOICE or agree(best.ms, other.ms):
        return False
    longer = other.ms - best.ms
    starts_earlier = mostly((longer > 0) & (longer < _LONGEST_VAD_MS), longer)
    if best.role is Role.END_TO_END:
        return starts_earlier and _is_offset(best, other)
    if starts_earlier or (_is_offset(best, other) and other.typical > best.typical / 2):
        return True
    parts = [part.ms for part in times.parts.values()]
    is_a_term = agree(np.nansum([other.ms, *parts], axis=0), best.ms)
    return other.typical > _LONGEST_VAD_MS / 2 and _runs_to_the_end(best, other) and not is_a_term


def _require_first_audio(times: Times, wait: Wait) -> None:
    """Refuses a vague total that seems to run on to the end of the reply."""
    total, first = wait.total, times.parts.get(Role.TTS_FIRST)
    words = total.sources[0].meaning.words.split()
    if first is None:
        is_length = "duration" in words or ("turn" in words and total.role is Role.TOTAL)
        if is_length and wait.extent is Extent.UNSTATED and "latency" not in total.name.lower():
            why = f"{total.name} may be the wait, or the length of the whole turn"
            times.refuse(why, f"{option('wait_ms', total.name)}, if it is the wait")
        return
    if agree(first.ms, total.ms):
        return
    terms = _sum_of_parts(times)
    missing = sum(role not in times.parts for role in _FIRSTS)
    untimed = _LONGEST_VAD_MS * (1 + missing)  # the most that the parts may leave out of a wait
    is_long = total.typical > terms.typical + max(untimed, terms.typical)
    whole = [
        times.parts[role].ms for role in (Role.LLM_WHOLE, Role.TTS_WHOLE) if role in times.parts
    ]
    covers_all = len(whole) == 2 and mostly(total.ms >= whole[0] + whole[1], total.ms, *whole)
    covers_all &= total.typical > terms.typical + untimed / 2
    is_short = _are_running_totals(times) and total.typical < terms.typical
    if is_long or covers_all or is_short or wait.extent is Extent.WHOLE_STAGES:
        shorter = first if is_short or len(terms.sources) == 1 else terms
        times.refuse(
            f"{total.name} (median {total.typical:,.0f} ms) may run to the end of the reply, "
            f"so the wait may be {shorter.name} (median {shorter.typical:,.0f} ms)",
            option("wait_ms", total.name),
            option("wait_ms", shorter.name),
        )


def _require_no_lengths(times: Times, total: Timed) -> None:
    """Refuses a total that has room for, say, the reply's length on top of all the stages."""
    if not (times.first_of(LLM_ROLES) and times.first_of(TTS_ROLES)):
        return
    parts = _sum_of_parts(times)
    rest = total.ms - parts.ms
    for other in times.others:
        if other.typical > _LONGEST_VAD_MS and mostly(
            rest > other.ms - ROUNDING_MS, rest, other.ms
        ):
            times.refuse(
                f"{total.name} seems to include {other.name}, which is no part of the wait",
                option("wait_ms", total.name),
                option("wait_ms", parts.name),
            )


def _from_parts(times: Times) -> Wait | None:
    for role, part in times.doubtful.items():
        if role in (Role.ENDPOINT, *LLM_ROLES, *TTS_ROLES):
            name = "endpoint_ms" if role is Role.ENDPOINT else "llm_ttft_ms"
            require_unit(
                times, "tts_ttfa_ms" if role in TTS_ROLES else name, part, SHORTEST_STAGE_MS
            )
    llm, tts = times.first_of(LLM_ROLES), times.first_of(TTS_ROLES)
    if llm is None or tts is None or (llm, tts) == (Role.LLM_FIRST, Role.TTS_WHOLE):
        return None
    roles, last = _roles_to_sum(times), times.parts[tts]
    total = _sum(
        [times.parts[role] for role in roles], [role in (*_FIRSTS, llm, tts) for role in roles]
    )
    if _are_running_totals(times) and last.sources[0].meaning.instant and not last.is_chosen:
        times.refuse(
            f"{last.name} may count from the end of speech, or be one stage's own time",
            option("wait_ms", last.name),
            option("wait_ms", total.name),
        )
    longer = [other for other in times.unknown if 0.95 < other.typical / total.typical < 10]
    longer += [other for other in times.others if _follows(other, total, Role.ENDPOINT in roles)]
    if longer:
        times.refuse(
            f"the wait may be {' or '.join(c.name for c in longer)}, or the sum of the stages",
            *(option("wait_ms", column.name) for column in (*longer, total)),
        )
    asr, endpoint = times.parts.get(Role.ASR), times.parts.get(Role.ENDPOINT)
    for other in times.others:
        if endpoint and other.role is Role.ENDPOINT and not agree(other.ms, endpoint.ms):
            names = (endpoint.name, other.name, f"{endpoint.name}+{other.name}")
            times.refuse(
                f"end-of-turn detection may be {endpoint.name}, {other.name} or their sum",
                *(option("endpoint_ms", name) for name in names),
            )
    if asr and endpoint and Role.ASR in roles and not asr.is_chosen and llm is Role.LLM_FIRST:
        times.refuse(
            f"{asr.name} may count from the end of speech, and so lie inside {endpoint.name}, or "
            "it may come after it",
            option("transcript_ms", asr.name),
            option("asr_ms", asr.name),
        )
    return Wait(total, _extent_of_sum(roles), Role.PLAYBACK in roles, roles)


def _follows(other: Timed, total: Timed, has_endpoint: bool) -> bool:
    """Whether it is a little over the sum in each row, as the real wait would be."""
    more = other.ms - total.ms
    is_near = (more > ROUNDING_MS) & (more < _LONGEST_VAD_MS * (0.6 if has_endpoint else 1.3))
    return mostly(is_near, more)


def _sum_of_parts(times: Times) -> Timed:
    return _sum([times.parts[role] for role in _roles_to_sum(times)])


def _roles_to_sum(times: Times) -> list[Role]:
    before: list[Role] = [role for role in (Role.ENDPOINT, Role.ASR) if role in times.parts]
    if Role.ENDPOINT in before and _asr_is_inside_endpoint(times):
        before = [Role.ENDPOINT]
    if not before and Role.TRANSCRIPT in times.parts:
        before = [Role.TRANSCRIPT]
    models = (times.first_of(LLM_ROLES), times.first_of(TTS_ROLES))
    between = (role for role in _BETWEEN if role in times.parts)
    return sorted([*before, *filter(None, models), *between], key=list(Role).index)


def _asr_is_inside_endpoint(times: Times) -> bool:
    """LiveKit ends a turn only once it has the transcript, and counts both from speech end."""
    asr, endpoint = times.parts.get(Role.ASR), times.parts.get(Role.ENDPOINT)
    if not asr or not endpoint or asr.is_chosen:
        return False
    is_livekit = endpoint.sources[0].meaning.words.endswith(_LIVEKIT_NAMES)
    return is_livekit and not np.any((asr.ms > endpoint.ms + ROUNDING_MS) & (endpoint.ms > 0))


def _are_running_totals(times: Times) -> bool:
    """Whether each part is at least the one before it in every row, as if all began together."""
    order = (Role.ENDPOINT, Role.ASR, Role.LLM_FIRST, Role.TTS_FIRST)
    parts = [times.parts[role].ms for role in order if role in times.parts]
    if Role.LLM_FIRST not in times.parts or Role.TTS_FIRST not in times.parts:
        return False
    *early, llm, tts = (np.where(part > 0, part, np.nan) for part in parts)
    return not np.any(tts < llm) and not any(np.any(tts < part) for part in early)


def _described(times: Times, total: Timed) -> Wait:
    if len(total.sources) > 1:
        roles = [column.meaning.role for column in total.sources]
        return Wait(total, _extent_of_sum([role for role in roles if role]))
    if terms := _terms_of(times, total):
        return Wait(total, _extent_of_sum(terms), terms=terms)
    words = total.sources[0].meaning.words
    if total.name in ("heard_ms", "e2e_ms") or total.role in PLAIN_WAITS:
        return Wait(total, Extent.COLUMN)
    is_late = total.role is Role.FIRST_SOUND and " to " in words
    return Wait(total, Extent.LATE_START if is_late else Extent.UNSTATED)


def _terms_of(times: Times, total: Timed) -> list[Role] | None:
    """The parts of which this column is just the sum, if it is one."""
    sample = np.flatnonzero(total.ms > 0)[:200]
    parts = {role: np.maximum(np.nan_to_num(p.ms[sample]), 0) for role, p in times.parts.items()}
    optional = [role for role in _MAY_BE_IN_A_SUM if role in parts]
    models = [(llm, tts) for llm in LLM_ROLES for tts in TTS_ROLES if llm in parts and tts in parts]
    for count in range(len(optional) + 1):
        for terms in ([*some, *pair] for some in combinations(optional, count) for pair in models):
            if agree(np.sum([parts[role] for role in terms], axis=0), total.ms[sample]):
                return terms
    return None


def _extent_of_sum(roles: list[Role]) -> Extent:
    if (Role.LLM_FIRST not in roles and Role.TTS_FIRST not in roles) or Role.TTS_WHOLE in roles:
        return Extent.WHOLE_STAGES
    return Extent.STAGE_SUM if Role.ENDPOINT in roles else Extent.SERVICE_SUM


def _sum(terms: list[Timed], needed: list[bool] | None = None) -> Timed:
    total: Floats = np.zeros_like(terms[0].ms)
    for term, is_needed in zip(terms, needed or [True] * len(terms), strict=True):
        total = total + np.where(term.ms > 0, term.ms, np.nan if is_needed else 0)
    return Timed([column for term in terms for column in term.sources], total, terms[0].unit)


def _settle_transcription(times: Times, wait: Wait) -> None:
    """An STT's time follows the endpoint, unless the wait has no room for it there."""
    asr = times.parts.get(Role.ASR)
    if not asr or asr.is_chosen or Role.ENDPOINT not in times.parts:
        return
    terms = _terms_of(times, wait.total)
    parts = _sum_of_parts(times).ms
    has_room = mostly(parts <= wait.total.ms + ROUNDING_MS, parts, wait.total.ms)
    if Role.ASR not in (terms or ()) and (terms or _asr_is_inside_endpoint(times) or not has_room):
        times.parts.setdefault(Role.TRANSCRIPT, times.parts.pop(Role.ASR))


def _settle_running_totals(times: Times, wait: Wait) -> None:
    """Parts that each count from speech end are instants, and not the stages' own times."""
    tts = times.parts.get(Role.TTS_FIRST)
    if not tts or tts.is_chosen:
        return
    is_the_wait = tts.name == wait.total.name or agree(tts.ms, wait.total.ms)
    own_times = [times.parts[role].ms for role in _FIRSTS[1:] if role in times.parts]
    overflows = typical(np.sum(own_times, axis=0)) > wait.total.typical + ROUNDING_MS
    if _are_running_totals(times) and (is_the_wait or overflows):
        for role, instant in ((Role.ASR, "transcript"), (Role.LLM_FIRST, "first_token")):
            if role in times.parts:
                times.instants.setdefault(instant, times.parts.pop(role))
    if is_the_wait or (Role.LLM_FIRST not in times.parts and "first_token" in times.instants):
        del times.parts[Role.TTS_FIRST]
