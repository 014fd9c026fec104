"""Metrics are made by the frameworks' own classes, and printed by their own code."""

import json
import logging
import random

import pytest

from support.timings import TURNS, answered, as_csv, is_estimate, true, waits_of

livekit = pytest.importorskip("livekit.agents.metrics")
observer = pytest.importorskip("pipecat.observers.user_bot_latency_observer")
pipecat = pytest.importorskip("pipecat.metrics.metrics")


def llm(speech, at, ttft, cancelled=False):
    counts = dict.fromkeys(("completion_tokens", "prompt_tokens", "prompt_cached_tokens"), 1)
    return livekit.LLMMetrics(
        **{"label": "x", "request_id": "r", "total_tokens": 2, "tokens_per_second": 9, **counts},
        timestamp=at,
        duration=1,
        ttft=ttft,
        cancelled=cancelled,
        speech_id=speech,
    )


def tts(speech, at, ttfb):
    return livekit.TTSMetrics(
        label="x",
        request_id="r",
        characters_count=9,
        streamed=True,
        timestamp=at,
        duration=1,
        ttfb=ttfb,
        audio_duration=2,
        cancelled=False,
        speech_id=speech,
    )


def eou(speech, at, delay, transcript=0.1):
    times = {"transcription_delay": transcript, "on_user_turn_completed_delay": 0}
    return livekit.EOUMetrics(timestamp=at, end_of_utterance_delay=delay, speech_id=speech, **times)


def livekit_call():
    at = TURNS[0].unix(-5000)
    yield from (llm("hello", at, 0.3), tts("hello", at + 1, 0.2))
    for t in TURNS:
        speech = f"speech_{t.number}"
        idle = {"idle_time": 1, "inference_duration_total": 0.1, "inference_count": 3}
        yield livekit.VADMetrics(label="x", timestamp=t.unix(), **idle)
        yield llm(f"early_{t.number}", t.unix(10), -1, cancelled=True)
        yield eou(speech, t.unix(t.eou), t.eou / 1000, t.stt / 1000)
        yield llm(speech, t.unix(t.eou + 1000), t.llm / 1000)
        yield tts(speech, t.unix(t.made + 1000), t.tts / 1000)
        yield tts(speech, t.unix(t.made + 2500), 0.099)


def in_javascript(fields):
    renamed = {}
    for key, value in fields.items():
        is_time = key.endswith(("delay", "duration", "ttft", "ttfb"))
        first, *rest = (key + "_ms" * is_time).split("_")
        scaled = value * 1000 if (is_time or key == "timestamp") and value > 0 else value
        renamed[first + "".join(map(str.title, rest))] = scaled
    return renamed


def lines(write):
    return lambda metrics: "".join(f"{write(each)}\nINFO other work\n" for each in metrics)


def dumps(metrics):
    return [each.model_dump() for each in metrics]


def pino_pretty(metric):
    fields = in_javascript(metric.model_dump())
    title = f"[09:40:58.123] INFO (7): {fields.pop('type')[:3].upper()} metrics"
    return title + "".join(f"\n    {key}: {json.dumps(value)}" for key, value in fields.items())


LIVEKIT_FORMS = {
    "lines": dumps,
    "array": lambda metrics: json.dumps(dumps(metrics), indent=1),
    "shuffled": lambda metrics: random.Random(0).sample(dumps(metrics), len(metrics)),
    "events": lambda m: [
        {"type": "metrics_collected", "room": "a", "metrics": d} for d in dumps(m)
    ],
    "document": lambda metrics: {"room": "a", "metrics": dumps(metrics)},
    "csv": lambda metrics: as_csv(dumps(metrics)),
    "csv by class": lambda m: as_csv(
        [{"Metric Type": type(x).__name__} | x.model_dump(exclude={"type"}) for x in m],
        delimiter=";",
    ).replace(".", ","),
    "short types": lambda m: as_csv([d | {"type": d["type"][:3].upper()} for d in dumps(m)]),
    "javascript": lambda metrics: list(map(in_javascript, dumps(metrics))),
    "old javascript": lambda m: json.dumps(list(map(in_javascript, dumps(m)))).replace('Ms"', '"'),
    "pino": lambda m: [{"level": 30, "msg": "m", "metrics": in_javascript(d)} for d in dumps(m)],
    "json in a log": lines(lambda m: f"2026-05-04 09:40:58,123 - INFO - {m.model_dump_json()} ok"),
    "dict in a log": lines(lambda each: f"[INFO] metrics: {each.model_dump()}"),
    "repr in a log": lines(lambda each: f"INFO:agent:{each!r}"),
    "docker": lambda m: [{"log": f"INFO {json.dumps(d)}\n", "stream": "stdout"} for d in dumps(m)],
    "under their kind": lambda m: [{d.pop("type"): d} for d in dumps(m)],
    "pino-pretty": lines(pino_pretty),
    "pairs and a dict": lines(lambda each: f"09:40:58 INFO {each} extra={{'a': 1}}"),
    "str in a log": lines(lambda each: f"09:40:58 INFO {each}"),
}


@pytest.mark.parametrize("form", LIVEKIT_FORMS)
def test_livekit(cli, save, form):
    path = save(LIVEKIT_FORMS[form](list(livekit_call())))
    records = cli.records(path)
    assert waits_of(records) == true("sum")
    assert [record["transcript_ms"] for record in answered(records)] == true("stt")
    assert all(map(is_estimate, answered(records)))
    assert cli.report(path)["turns"]["total"] == 8


@pytest.mark.parametrize("formatter", ["JsonFormatter", "ColoredFormatter"])
def test_what_livekits_log_metrics_prints(cli, tmp_path, formatter):
    from livekit.agents.cli import log

    logger, handler = logging.Logger("livekit.agents"), logging.FileHandler(tmp_path / "log")
    text = "%(asctime)s - %(esc_levelcolor)s%(levelname)-4s%(esc_reset)s %(name)s - %(message)s %(extra)s"  # noqa: E501
    handler.setFormatter(getattr(log, formatter)(*[text] * (formatter != "JsonFormatter")))
    logger.addHandler(handler)
    logger.addFilter(lambda record: setattr(record, "created", each.timestamp) or True)
    for each in livekit_call():
        livekit.log_metrics(each, logger=logger)
        logger.info("received user transcript", extra={"transcript_delay": 0.2})
    handler.close()
    assert waits_of(cli.records(tmp_path / "log")) == true("sum", within=10)  # it rounds two parts
    assert cli.report(tmp_path / "log")["turns"]["total"] == 8


def test_livekit_turns_with_no_wait(cli, save):
    at = TURNS[-1].unix(9000)
    more = [
        *(eou("a", at, 0.0), llm("a", at + 1, 0.4), tts("a", at + 2, 0.2)),
        *(eou("b", at + 9, 0.5), llm("b", at + 10, 0.4)),
        *(eou("c", at + 19, 0.5), llm("c", at + 19.3, -1, cancelled=True)),
    ]
    records = cli.records(save(dumps([*livekit_call(), *more])))
    assert [record["status"] for record in records[-3:]] == ["incomplete", "no_reply", "superseded"]


def test_livekit_without_end_of_utterance(cli, save):
    rows = [row for row in dumps(livekit_call()) if row["type"] != "eou_metrics"]
    assert "no eou_metrics" in cli.error("report", save(rows))


def test_a_torn_metric_in_a_log_is_counted(cli, save):
    text = LIVEKIT_FORMS["json in a log"](livekit_call()) + 'INFO - {"type":"eou_metrics","time'
    assert cli.report(save(text))["turns"]["incomplete"] == 1


def breakdown(t):
    spent = {"endpointing_wait": t.eou, "llm_inference": t.llm, "sentence_aggregation": t.buffer}
    spent |= {"speech_synthesis": t.tts, "output_transport": t.playback}
    about = {"label": "x", "owner": "x", "owner_kind": "service", "start_time": t.unix()}
    first = {"processor": "CartesiaTTSService#0", "start_time": t.unix(t.made - t.tts)}
    return observer.LatencyBreakdown(
        contributions=[
            observer.LatencyContribution(key=key, duration_secs=ms / 1000, **about)
            for key, ms in spent.items()
        ],
        ttfb=[observer.TTFBBreakdownMetrics(**first, duration_secs=t.tts / 1000)],
        measured_from="user_silence",
        total_secs=t.wait / 1000,
        user_turn_start_time=t.unix(),
    ).model_dump(mode="json")


@pytest.mark.parametrize(
    "form",
    [
        list,
        as_csv,
        lambda rows: [{"event": "latency", "session_id": "s", "breakdown": row} for row in rows],
        lines(lambda row: f"09:40:58.123 | INFO | bot:on_latency:9 - {json.dumps(row)}"),
        lambda rows: [*rows, *(row for _, row in zip(rows, pipecat_call(), strict=False))],
    ],
    ids=range(5),
)
def test_pipecat_breakdowns(cli, save, form):
    records = cli.records(save(form(list(map(breakdown, TURNS)))))
    assert not any(map(is_estimate, records))
    for t, record in zip(TURNS, records, strict=True):
        stages = [t.eou, None, None, t.llm, t.buffer + t.tts, t.playback, 0]
        assert (record["heard_ms"], list(record["stages"].values())) == (t.wait, stages)


def test_pipecat_breakdowns_from_before_they_had_a_total(cli, save):
    keys = ("ttfb", "user_turn_start_time")
    rows = [{key: breakdown(t)[key] for key in keys} for t in TURNS]
    assert waits_of(cli.records(save(rows))) == true("made")


def pipecat_call():
    services = ("DeepgramSTTService#0", "OpenAILLMService#0", "ElevenLabsTTSService#0")
    values = [(0, 0, 0), (0, 300, 200), *((t.stt, t.llm, t.tts) for t in TURNS)]
    for service, ms in (pair for turn in values for pair in zip(services, turn, strict=True)):
        for kind, value in ((pipecat.TTFBMetricsData, ms), (pipecat.ProcessingMetricsData, 2 * ms)):
            yield {"type": kind.__name__} | kind(processor=service, value=value / 1000).model_dump()


def rtvi(row):
    kind = "ttfb" if row["type"].startswith("TTFB") else "processing"
    data = {kind: [{"processor": row["processor"], "value": row["value"]}]}
    return {"label": "rtvi-ai", "type": "metrics", "data": data}


def debug_line(row):
    what = "TTFB" if row["type"].startswith("TTFB") else "processing time"
    return f"09:40:58.123 | DEBUG | pipecat:f:1 - {row['processor']} {what}: {row['value']}s"


def observer_line(row):
    what = "TTFB" if row["type"].startswith("TTFB") else "PROCESSING TIME"
    return f"09:40:58 | DEBUG | x - 📊 [{row['processor']}] {what} (m-1): {row['value']}s at 4.231s"


def both_lines(row):
    return f"{debug_line(row)}\n{observer_line(row)}"


@pytest.mark.parametrize(
    "form",
    [
        *(list, as_csv, lambda rows: list(map(rtvi, rows))),
        *map(lines, (debug_line, observer_line, both_lines)),
    ],
    ids=range(6),
)
def test_pipecat_metrics(cli, save, form):
    records = cli.records(path := save(form(list(pipecat_call()))))
    assert waits_of(records) == true(lambda t: t.stt + t.llm + t.tts)
    assert "It leaves out end-of-turn detection" in cli("report", path).words
    assert cli.report(path)["turns"]["total"] == 8


def test_a_logs_own_wait_is_better_than_a_sum(cli, save):
    said = "09:40:59 | DEBUG | x - LATENCY FROM USER STOPPED SPEAKING TO BOT STARTED SPEAKING"
    log = lines(debug_line)(pipecat_call()) + "".join(f"{said}: {t.wait / 1e3}s\n" for t in TURNS)
    assert waits_of(cli.records(save(log))) == true("wait")


@pytest.mark.parametrize("written", ["Latency: {}s", "turn done latency={}"])
def test_a_vague_name_in_a_log_is_read_once_it_is_chosen(cli, save, written):
    path = save("".join(f"09:40:59 | INFO | x - {written.format(t.wait / 1e3)}\n" for t in TURNS))
    assert "--column wait_ms=NAME" in cli.error("report", path)
    assert waits_of(cli.records(path, "--column", "wait_ms=latency")) == true("wait")


def test_pipecat_metrics_in_the_rows_of_a_database(cli, save):
    rows = [{"id": n, "payload": row} for n, row in enumerate(pipecat_call())]
    assert waits_of(cli.records(save(rows))) == true(lambda t: t.stt + t.llm + t.tts)


def test_pipecat_metrics_that_cannot_be_added_up(cli, save):
    untyped = [{"processor": row["processor"], "value": row["value"]} for row in pipecat_call()]
    assert "which values are TTFB" in cli.error("report", save(untyped))
    no_stt = [row for row in pipecat_call() if "STTS" not in row["processor"]]
    assert "no turn has the TTFB of an STT" in cli.error("report", save(no_stt))
