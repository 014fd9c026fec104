"""The names that people and frameworks give to times. docs/reference/tables.md lists them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, lru_cache

from otelvoice.analysis._sources.units import UNIT_WORDS


class Role(Enum):
    """What a duration is of."""

    # Each of these may be the wait. The first says most about where it starts and stops.
    VOICE_TO_VOICE = "voice to voice"
    END_TO_END = "end to end"
    FIRST_SOUND = "time to first audio"
    RESPONSE = "response"
    TOTAL = "total"
    # Parts of the wait, in order.
    ENDPOINT = "end-of-turn detection"
    TRANSCRIPT = "speech end to transcript"
    ASR = "transcription"
    HOOK = "the end-of-turn hook"
    RETRIEVE = "retrieval"
    LLM_FIRST = "LLM time to first token"
    LLM = "the LLM's time"
    LLM_WHOLE = "the LLM's whole time"
    TOOL = "tool calls"
    BUFFER = "sentence buffering"
    TTS_FIRST = "TTS time to first audio"
    TTS = "the TTS's time"
    TTS_WHOLE = "the TTS's whole time"
    PLAYBACK = "playback delay"
    # Neither the wait nor a part of it: the length of a reply, say.
    OTHER = "another time"
    UNKNOWN = "a time with an unknown name"


WAITS = (Role.VOICE_TO_VOICE, Role.END_TO_END, Role.FIRST_SOUND, Role.RESPONSE, Role.TOTAL)
PLAIN_WAITS = (Role.VOICE_TO_VOICE, Role.END_TO_END)
PARTS = tuple(role for role in Role if role not in (*WAITS, Role.OTHER, Role.UNKNOWN))


@dataclass(frozen=True)
class Meaning:
    """What a name can mean. Only the values can tell a duration from a reading of a clock."""

    words: str
    role: Role | None = None
    instant: str | None = None
    unit: str | None = None
    says_time: bool = False  # it has a unit, or a word such as "time"
    says_latency: bool = False  # so it is no length of speech, and no reading of a clock

    @property
    def is_timing(self) -> bool:
        return bool(self.role or self.instant)

    @property
    def is_perhaps_the_wait(self) -> bool:
        return self.says_latency and bool(_PERHAPS_THE_WAIT.fullmatch(self.words))

    @property
    def is_a_count(self) -> bool:
        return bool(_COUNTS.search(self.words))


_LONGEST_NAME = 200
_WORD_BREAKS = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z](?!ms$)[a-z]{2}|[mM]s$)|(?<=tf[abt])(?=ms$)"
    r"|(?<=[a-z]{3})(?=latency|delay|duration)|(?:(?<=latency)|(?<=delay))(?=[a-z])"
)
_ACRONYMS = re.compile("e2e|v2v|s2s", re.IGNORECASE)
_TO = re.compile("→|(?<=[a-z]{3})2(?=[A-Za-z]{3})")  # as in voice2voice
# What log shippers, search engines and analytics put around the app's own fields.
_WRAPPERS = re.compile(
    r"^(?:(?:_source|json_?payload|json|properties|attributes|context|record|details|body|message"
    r"|event|meta|metadata|perf|performance)\.)+",
    re.IGNORECASE,
)
_TIME_WORDS = frozenset(("latency", "latencies", "delay", "lag", "time", "duration", "elapsed"))
_FILLERS = (_TIME_WORDS - {"duration"}) | frozenset(
    [
        "t",
        "ts",
        "at",
        "on",
        "timestamp",
        "timestamps",
        "times",
        "unix",
        "epoch",
        "utc",
        "iso",
        "wall",
        "mono",
        "monotonic",
        "in",
        "of",
        "the",
        "timing",
        "timings",
        "metric",
        "metrics",
        "value",
        "data",
        "payload",
        "result",
        "stats",
        "fields",
        "extra",
        "stage",
        "stages",
        "marks",
        "breakdown",
        "node",
        "service",
        "measured",
        "est",
        "estimated",
        "approx",
        "calculated",
        "computed",
    ]
)

_USER = "(user|caller|customer|human|client)"
_AGENT = "(bot|agent|assistant|ai|reply|response|answer)"
_ENDS = "(end|ends|ended|stop|stops|stopped|done|finish|finished)"
_STARTS = "(start|starts|started|begin|began|onset)"
_TALK = "(speech|speaking|talking|utterance|voice|audio)"
_STT = "(stt|asr|transcription|transcriber|transcribe|transcript|recognition|whisper)"
_LLM = "(llm|ttt|gpt|model|lm|inference|generation|completion|think|thinking|brain)"
_TTS = "(tts|synthesis|synth|synthesizer|synthesize|voice)"
_SOUND = "(audio|sound|speech|word|voice)( (byte|chunk|frame|packet|sample))?"
_ENDPOINT = (
    "(eou|eot|end utterance|end turn|endpoint|endpointing|endpointed|turn detection|turn detect"
    "|turn detector|turn end|turn commit|turn committed|vad|utterance end)"
)
_WHOLE = "(total|full|whole|complete|completed|completion|done|end|last|duration|processing)"

_SPEECH_END = (
    f"(last )?({_USER} (speech|speaking|talking|utterance|voice|audio|turn)|speech|utterance)"
    f" {_ENDS}|{_USER} ({_ENDS}|silence)( {_TALK})?|({_USER} )?(eos|end speech)"
    f"|end {_USER} speech|{_ENDS} speaking|last {_USER} {_SOUND}|{_USER} last {_SOUND}"
    f"|{_USER} silence {_STARTS}|({_USER} )?speech offset|question {_ENDS}"
    f"|(input|mic) (audio|speech) {_ENDS}"
)
_PLAYBACK_START = (
    f"({_AGENT} |tts )?(audio |first )?(playback|playout|play|playing)( {_STARTS})?"
    f"|{_AGENT}( {_TALK})? {_STARTS}( {_TALK})?|{_AGENT} speaking|audio {_STARTS}"
    f"|({_AGENT} )?(first )?{_SOUND} (played|heard|playback)|{_AGENT} (responded|spoke)"
    f"|output (audio|speech) {_STARTS}"
)
_FIRST_AUDIO = (
    f"(({_TTS}|{_AGENT}) )?first (({_TTS}|{_AGENT}) )?({_SOUND}|byte|chunk|frame)"
    f"( (out|sent|ready|received|delta))?|({_AGENT} )?audio (out|sent)"
)
# The first that matches the whole name gives its meaning as a reading of a clock.
_INSTANTS = {
    "speech_end": _SPEECH_END,
    "endpoint": (
        f"({_USER} )?{_ENDPOINT}( (detected|decision|event|{_ENDS}))?|vad speech {_ENDS}"
        f"|{_USER} turn finali[sz]ed"
    ),
    "transcript": f"(final )?{_STT}( (final|ready|result|received|complete|completed|{_ENDS}))?",
    "retrieved": f"(retrieved|(retrieval|retrieve|rag) (complete|{_ENDS}))",
    "llm_start": f"{_LLM} ({_STARTS}|request|sent)",
    "first_token": f"({_LLM} )?first ({_LLM} )?token|{_LLM} first( (chunk|byte))?",
    "tts_start": f"{_TTS} ({_STARTS}|request|sent)",
    "playback_start": _PLAYBACK_START,
    "first_audio": _FIRST_AUDIO,
}
_TO_SOUND = f"to ({_PLAYBACK_START}|{_FIRST_AUDIO}|{_AGENT}|(first )?{_AGENT}|{_SOUND}|ear)"
# A name such as `speech_end_to_response_done` does not stop at the first sound.
_NOT_TO_MORE = rf"(?!.* to .*\b({_ENDS}|complete|completed|last|created|text|token|llm)\b)"
_COUNTS = re.compile(
    r"\b(count|num|tokens|chars|characters|words|bytes|samples|frames|chunks|len|cost|price|usd)\b"
)
# Numbers with such a word in their name are settings, counts or summaries.
_NOT_A_TURNS_TIME = re.compile(
    r"\b(avg|average|mean|median|p\d+|max|min|std|stddev|summary|cumulative|target|budget|threshold"
    r"|limit|timeout|config|settings?|rate|ratio|rtf|score|confidence|probability|per|id|index|idx"
    r"|number|tps|pct|percent|slo|sla|goal|rolling|moving|ema|ewma|saved|savings?|gain"
    rf"|diff|improvement|speedup)\b|{_COUNTS.pattern}"
)
# Without a unit or a word for time, `llm_calls` and `tools` are counts. These are still times.
_PLAINLY_A_TIME = re.compile(
    r"\b(ttf[abct]|e2e|v2v|first|to)\b"
    rf"|^({_ENDPOINT}|(stt|asr|llm|tts)( total)?|transcription|total|wait|user bot)$"
)
# Each may be the wait, or a part of it such as the LLM's time. Only the other columns can tell.
_PERHAPS_THE_WAIT = re.compile("bot|agent|assistant|ai|system|conversational|rtt")
# The first that matches the whole name gives its meaning as a duration. `*` is any words.
_DURATIONS = (
    (Role.ASR, "speech to text"),
    (Role.TTS, "text to speech"),
    (
        Role.VOICE_TO_VOICE,
        f"{_NOT_TO_MORE}* ({_SPEECH_END}|{_USER}|{_TALK}|mouth|silence) {_TO_SOUND} *",
    ),
    (Role.VOICE_TO_VOICE, f"e2e (to )?(first {_SOUND}|ttfa)"),
    (Role.VOICE_TO_VOICE, f"* (v2v|{_USER} (bot|agent|assistant|ai))"),
    (Role.VOICE_TO_VOICE, f"(turn |{_USER} |{_USER} perceived )?heard"),
    (Role.VOICE_TO_VOICE, f"* {_SOUND} (after|since|from) ({_SPEECH_END}|speech|silence)"),
    (Role.FIRST_SOUND, f"{_NOT_TO_MORE}* {_ENDPOINT}( {_ENDS})? {_TO_SOUND} *"),
    (Role.TRANSCRIPT, f"({_SPEECH_END}) to * {_STT} *|transcript"),
    (Role.ENDPOINT, f"({_SPEECH_END}) to * {_ENDPOINT} *"),
    (Role.OTHER, "* (barge|bargein|interrupt|interruption|connect|connection|setup|greeting) *"),
    (Role.OTHER, "* (network|transport|queue|jitter|idle|partial|interim|startup|session) *"),
    (Role.END_TO_END, f"(?!.*\\b({_STT}|{_LLM}|tts|full|complete|done|last|processing)\\b)* e2e *"),
    (Role.END_TO_END, "ete"),
    (Role.TOTAL, "(total|overall) (ttfb|first byte|voice)|voice total"),
    (Role.OTHER, r"\w+ * to \w+ *"),
    (Role.HOOK, "* user turn completed|* hook|* callback"),
    (Role.ENDPOINT, f"({_USER} )?{_ENDPOINT}( (detection|silence|wait|decision|{_ENDPOINT}))?"),
    (Role.ENDPOINT, f"({_USER} )?(eos|end speech)( detection)?|silence( wait)?|user turn"),
    (Role.OTHER, f"* ({_TALK} (duration|length)|{_STT} audio|recording|spoken|length) *"),
    (Role.ASR, f"* {_STT} *"),
    (Role.RETRIEVE, "* (retrieve|retrieval|rag|knowledge|kb) *"),
    (Role.TOOL, "* (tool|tools|function) *"),
    (Role.BUFFER, "* (aggregation|buffer|buffering) *"),
    (Role.OTHER, "* (sentence|ttfs) *"),
    (Role.LLM_WHOLE, "* last token"),
    (Role.TTS_FIRST, f"* {_TTS} * (ttfb|ttfa|ttfc|ttft|first) *|* (ttfb|ttfa|first) * tts *"),
    (Role.LLM_FIRST, f"* {_LLM} * (ttft|ttfb|ttfc|first|token|text) *|* (ttfb|first) * llm *"),
    (Role.LLM_FIRST, "* (ttft|first token|first text) *"),
    (Role.TTS_FIRST, "* ttfb|(to )?first byte"),
    (Role.OTHER, f"* ({_LLM}|{_TTS}) {_STARTS}"),
    (Role.TTS_WHOLE, f"* {_TTS} {_WHOLE} *|{_WHOLE} {_TTS}"),
    (Role.LLM_WHOLE, f"* {_LLM} {_WHOLE} *|{_WHOLE} {_LLM}"),
    (Role.TTS, "* tts *|(speech )?(synthesis|synth|synthesizer|synthesize|voice)"),
    (Role.LLM, f"* llm *|{_LLM}( response)?"),
    (Role.PLAYBACK, "playback|playout|egress"),
    (Role.FIRST_SOUND, f"* ttfa|* first ({_SOUND}|{_AGENT}) *|(to )?({_PLAYBACK_START})"),
    (Role.FIRST_SOUND, "ttfw|ttfr|to speak"),
    (Role.END_TO_END, f"({_USER} )?(perceived|wait|waited)( {_AGENT})?|s2s|dead air"),
    (Role.OTHER, "* (full|whole|complete|completed|completion|done|end|last|finished|call) *"),
    (Role.TOTAL, "(total|overall|pipeline)( (turn|pipeline|processing|conversation))?( duration)?"),
    (Role.TOTAL, "(total|overall) (response|round trip|roundtrip)|(turn|pipeline|response) total"),
    (Role.OTHER, f"* duration *|(({_USER}|{_AGENT}) )?{_TALK}"),
    (Role.RESPONSE, f"(turn |{_AGENT} )?(response|reply|answer)( (speed|gap))?|(turn )?gap"),
    (Role.RESPONSE, f"to ({_AGENT} )?(respond|response|reply|answer)|turn taking|silence gap"),
    (Role.RESPONSE, "turn|round trip|roundtrip|"),
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use, as compiling them all would slow the start of every command."""
    pattern = re.sub(r"(?<!\.)\* ", r"(?:\\S+ ){0,4}", pattern)
    return re.compile(pattern.replace(" *", r"(?: \S+){0,4}"))


# The columns that describe a turn. Of several, the one whose name comes first here is used.
DESCRIPTIONS = {
    "id": (
        "id",
        "turn id",
        "speech id",
        "sequence id",
        "turn",
        "turn index",
        "turn number",
        "turn no",
        "turn idx",
        "turn num",
        "utterance id",
        "request id",
        "index",
    ),
    "conversation_id": (
        "conversation id",
        "call id",
        "call sid",
        "session id",
        "conversation",
        "call",
        "session",
        "room name",
        "room",
        "room id",
        "job id",
    ),
    "time": (
        "start unix ms",
        "timestamp",
        "time",
        "ts",
        "datetime",
        "date time",
        "created at",
        "time utc",
        "timestamp utc",
        "timestamp ms",
        "ts ms",
        "wall clock",
        "logged at",
        "captured at",
        "recorded at",
        "started at",
        "start time",
        "asctime",
        "date",
    ),
    "status": ("status", "turn status", "outcome", "result", "success", "is success", "ok"),
    "error": ("error", "errors", "error message", "exception", "failed"),
    "speaker": ("role", "speaker"),
    "text": (
        "text",
        "user text",
        "transcript",
        "user transcript",
        "user input",
        "user message",
        "utterance",
        "question",
        "query",
    ),
    "reply": (
        "reply",
        "agent text",
        "bot text",
        "assistant text",
        "response",
        "agent response",
        "bot response",
        "answer",
    ),
    # What kind of event a row is, in a log or a table of several kinds.
    "kind": (
        "type",
        "metric type",
        "metrics type",
        "event",
        "event type",
        "event name",
        "kind",
        "metric",
        "metric name",
        "stage",
        "component",
        "step",
        "phase",
        "name",
        "msg",
        "message",
    ),
}


@lru_cache(4_096)
def words_of(name: str) -> str:
    """`totalLatencyMs` and `Total Latency (ms)` are both `total latency ms`."""
    spaced = _WORD_BREAKS.sub(" ", _ACRONYMS.sub(r" \g<0> ", _TO.sub(" to ", name[:_LONGEST_NAME])))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower())).replace("end to end", "e2e")


@lru_cache(4_096)
def camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


@lru_cache(4_096)
def meaning_of(name: str) -> Meaning:
    """A nested name, such as `metrics.llm.ttft`, is read whole or else by its last part."""
    name = _WRAPPERS.sub("", name)
    whole = _meaning(words_of(name))
    if "." not in name or whole.role not in (None, Role.UNKNOWN) or whole.instant:
        return whole
    last = _meaning(words_of(name.rpartition(".")[2]))
    if _NOT_A_TURNS_TIME.search(whole.words) or last.role in (Role.RESPONSE, Role.TOTAL):
        return whole  # `db.latency` is not the wait
    return replace(whole, words=last.words, role=last.role or whole.role, instant=last.instant)


def _meaning(name: str) -> Meaning:
    every = name.replace("time to first", "time first").replace("perf counter", "mono").split()
    unit = next((UNIT_WORDS[word] for word in reversed(every) if word in UNIT_WORDS), None)
    has_time_word = not _TIME_WORDS.isdisjoint(every)
    says_time = bool(unit) or has_time_word
    words = " ".join(word for word in every if word not in _FILLERS and word not in UNIT_WORDS)
    is_latency = not {"latency", "latencies", "delay", "lag", "rtt"}.isdisjoint(every)
    if _NOT_A_TURNS_TIME.search(words) or not (words or is_latency):
        return Meaning(words, unit=unit, says_time=says_time)
    role = next((role for role, text in _DURATIONS if _compiled(text).fullmatch(words)), None)
    instant = next((key for key, text in _INSTANTS.items() if re.fullmatch(text, words)), None)
    if words == "turn" and not is_latency:  # the turn's number, or its length
        role = Role.TOTAL if says_time else None
    elif words == "conversation" and is_latency:  # as LiveKit's examples call their sum
        role = Role.TOTAL
    elif words == "transcription" and "delay" in every:  # LiveKit's, which counts from speech end
        role = Role.TRANSCRIPT
    elif not (says_time or _PLAINLY_A_TIME.search(words)):
        role = None
    role = role or (Role.UNKNOWN if says_time else None)
    return Meaning(words, role, None if is_latency else instant, unit, says_time, is_latency)


def described_by(what: str, names: Iterable[str]) -> list[str]:
    """The columns that may hold one of `DESCRIPTIONS`, the likeliest first."""
    return list(_described_by(what, tuple(names)))


@lru_cache(1_024)
def _described_by(what: str, names: tuple[str, ...]) -> list[str]:
    known = DESCRIPTIONS[what]
    found = [
        (name.count("."), known.index(words), name)
        for name in names
        # `tool.id` is not the turn's id, but `call.id` is the call's.
        for words in (words_of(name), *[words_of(name.rpartition(".")[2])] * (what != "id"))
        if words in known
    ]
    return list(dict.fromkeys(name for *_, name in sorted(found)))
