"""A framework's turn, rebuilt from its record so that it can be replayed without its spans."""

from msgspec.structs import replace

from otelvoice._model.record import DURATION_FIELDS, STAGE_OF_KIND, Record
from otelvoice._model.settings import SETTING_PREFIX, VAD_SILENCES
from otelvoice._model.turn import NS_PER_MS, Instant, TurnFacts, Work, tidy_ms

_SPEECH_END = 10**18
_NEEDED = frozenset(("endpoint", "transcript", "first_token", "first_audio", "playback_start"))


def rebuilt(record: Record) -> TurnFacts | None:
    """None unless the record has every step of a pipeline whose order is known."""
    at, path, llm_ms, tts_ms = record.at, record.path, record.llm_ttft_ms, record.tts_ttfa_ms
    is_usual = path and STAGE_OF_KIND.keys() >= path.keys() and "framework" in record.attributes
    if not (path and is_usual and _NEEDED.issubset(at)) or llm_ms is None or tts_ms is None:
        return None
    facts = TurnFacts(record.trace_id, record.span_id, _SPEECH_END)

    def add(kind: str, start: float, end: float, first: float | None = None) -> None:
        work = Work(len(facts.work), kind, _time(min(start, end)), _time(end))
        work.first_output = None if first is None else _time(first)
        facts.work.append(work)

    add("asr_final", _stt_start(record), at["transcript"])
    if "retrieved" in at:
        add("retrieve", at["retrieved"] - path.get("retrieve", 0), at["retrieved"])
    asked, text = at["first_token"] - llm_ms, at["first_audio"] - tts_ms
    if tool_ms := path.get("tool"):  # and the request that chose the tool
        add("llm", asked - tool_ms - max(path.get("llm", 0) - llm_ms, 0), asked - tool_ms)
        add("tool", asked - tool_ms, asked)
    done = text if record.llm_done_ms is None else at["endpoint"] + record.llm_done_ms
    add("llm", asked, max(done, at["first_token"]), at["first_token"])
    add("tts", text, at["first_audio"], at["first_audio"])
    marks = {"speech_end": 0, "endpoint": at["endpoint"]}
    if "first_text" in at:
        marks["first_text"] = at["first_text"]
    marks["playback_start"] = at["playback_start"] - path.get("transport", 0)
    if "leading_silence" in path:
        marks["leading_silence_start"] = marks["playback_start"] - path["leading_silence"]
    if at["transcript"] <= at["endpoint"]:  # a record leaves this out if it is the endpoint
        marks["endpoint_ready"] = at.get("endpoint_ready", at["endpoint"])
    facts.marks = {name: Instant(_time(ms)) for name, ms in marks.items()}
    return facts


def _time(ms: float) -> int:
    return _SPEECH_END + round(ms * NS_PER_MS)


def _stt_start(record: Record) -> float:
    """A transcript that came after the VAD's stop is taken to have waited for it."""
    silences = (record.attributes.get(SETTING_PREFIX + name) for name in VAD_SILENCES)
    stop = next((1000 * s for s in silences if isinstance(s, float | int)), 0)
    is_segmented = record.attributes.get(SETTING_PREFIX + "stt_streams") is False
    follows_vad = is_segmented or SETTING_PREFIX + "stop_secs" in record.attributes
    return stop if follows_vad and stop < record.at["transcript"] else 0


def moved_alike(record: Record, before: Record, after: Record) -> Record:
    """`record`, with each figure changed as it is between two replays of its rebuilt turn."""

    def moved(ms: float | None, was: float | None, now: float | None) -> float | None:
        return ms if ms is None or was is None or now is None else tidy_ms(ms + now - was)

    own, was, now = (each.path or {} for each in (record, before, after))
    path = {k: own.get(k, 0) + now.get(k, 0) - was.get(k, 0) for k in dict.fromkeys([*own, *now])}
    result = replace(
        record,
        at={k: moved(ms, before.at.get(k), after.at.get(k)) or 0 for k, ms in record.at.items()},
        stages={k: moved(ms, before.stages[k], after.stages[k]) for k, ms in record.stages.items()},
        path={kind: tidy_ms(ms) for kind, ms in path.items() if ms > 0},
    )
    for field in DURATION_FIELDS:
        setattr(result, field, moved(*(getattr(each, field) for each in (record, before, after))))
    result.framework_wait_ms = None
    if record.perceived_ms != record.heard_ms:  # a filler does not move with the answer
        result.perceived_ms = record.perceived_ms and min(record.perceived_ms, result.wait_ms or 0)
    return result
