import json
import re

import pandas as pd
import pytest

from support.timings import START_S, TURNS, answered, as_csv, is_estimate, true, waits_of
from support.views import VIEWS, assert_shows


def vapi(id="call-1", *, metrics=True, scale=1):
    messages = [{"role": "system", "message": "Be brief", "time": START_S * 1000}]
    for t in TURNS:
        messages += [
            {
                "role": role,
                "message": "Hi",
                "time": t.unix(start) * 1e3,
                "endTime": t.unix(end) * 1e3,
            }
            for role, start, end in (
                ("user", -1900, -1500),
                ("user", -1000, 0),
                ("tool_calls", 100, 100),
                ("bot", t.wait, t.wait + 500),
                ("bot", t.wait + 600, t.wait + 900),
            )
        ]
    names = ("endpointingLatency", "modelLatency", "voiceLatency", "turnLatency")
    turns = [
        {name: ms / scale for name, ms in zip(names, (t.eou, t.llm, t.tts, t.made), strict=True)}
        for t in TURNS
    ]
    artifact = {"messages": messages, "performanceMetrics": {"turnLatencies": turns * metrics}}
    return {
        "id": id,
        "type": "webCall",
        "status": "ended",
        "assistantId": "a",
        "artifact": artifact,
    }


def vapi_webhook(call, kind="end-of-call-report"):
    about = {key: call[key] for key in ("id", "type", "assistantId")}
    return {"message": {"type": kind, "artifact": call["artifact"], "call": about}}


def retell(id="call-1", *, values=True):
    transcript = [
        {"role": role, "content": "Hi", "words": [{"start": start / 1e3, "end": end / 1e3}]}
        for t in TURNS
        for role, start, end in (
            ("user", t.end - 900, t.end),
            ("agent", t.end + t.wait, t.end + 5e3),
        )
    ]
    e2e = {"p50": 1500} | ({"values": [t.made for t in TURNS]} if values else {})
    about = {
        "call_id": id,
        "agent_id": "a",
        "call_status": "ended",
        "start_timestamp": START_S * 1e3,
    }
    return about | {
        "transcript_object": transcript,
        "latency": {"e2e": e2e, "llm": {"values": [9]}},
    }


def elevenlabs(id="call-1", *, total=True, level=True):
    def entry(role, t, message, **times):
        metrics = {f"convai_{name}": {"elapsed_time": ms / 1000} for name, ms in times.items()}
        about = {"role": role, "message": message, "time_in_call_secs": t.end // 1000}
        return about | {"conversation_turn_metrics": {"metrics": metrics} if level else metrics}

    transcript = [entry("agent", TURNS[0], "Hello", tts_service_ttfb=200)]
    for t in TURNS:
        times = {"llm_service_ttfb": t.llm, "llm_service_ttf_sentence": t.llm + t.buffer}
        times |= {"tts_service_ttfb": t.tts} | (
            {"ttf_audio_since_silence": t.made} if total else {}
        )
        transcript += [
            entry("user", t, "Hi", asr_trailing_service_latency=t.stt),
            entry("agent", t, None, llm_service_ttfb=99),
            entry("agent", t, "Yes", **times),
        ]
    transcript += [entry("user", t, "..."), entry("agent", t, "Still there?", tts_service_ttfb=200)]
    about = {"conversation_id": id, "agent_id": "a", "status": "done"}
    return about | {"transcript": transcript, "metadata": {"start_time_unix_secs": START_S}}


def livekit(id="call-1", *, e2e=True):
    llm = pytest.importorskip("livekit.agents.llm")
    history = llm.ChatContext()
    history.add_message(role="system", content="Be brief")
    for t in TURNS:
        asked = {"stopped_speaking_at": t.unix(), "end_of_turn_delay": t.eou / 1000}
        history.add_message(role="user", content="Hi", metrics=asked)
        history.items.append(llm.FunctionCall(call_id="c", name="f", arguments="{}"))
        answer = {"started_speaking_at": t.unix(t.wait), "llm_node_ttft": t.llm / 1000}
        answer |= {"e2e_latency": t.wait / 1000} if e2e else {}
        history.add_message(role="assistant", content="Yes", metrics=answer)
        history.add_message(role="assistant", content="And", metrics={"llm_node_ttft": 0.1})
    items = history.to_dict()["items"]
    events = [{"type": "conversation_item_added", "item": item} for item in items]
    return {"job_id": id, "room": "a", "events": events, "chat_history": {"items": items}}


def camel(value):
    return re.sub(r"_(\w)(?=\w*\":)", lambda found: found[1].upper(), json.dumps(value))


def snake(value):
    return re.sub(r"([A-Z])(?=\w*\":)", lambda found: f"_{found[1].lower()}", json.dumps(value))


def as_cells(call):
    return as_csv([{k: v if isinstance(v, str) else json.dumps(v) for k, v in call.items()}])


def in_parts(t):
    return t.stt + t.llm + t.buffer + t.tts


CASES = {
    "vapi": (vapi, "made"),
    "vapi in seconds": (lambda: vapi(scale=1000), "made"),
    "vapi from python": (lambda: snake(vapi()), "made"),
    "vapi as csv": (lambda: as_cells(vapi()), "made"),
    "vapi as a data frame": (lambda: as_cells(pd.json_normalize(vapi()).iloc[0]), "made"),
    "vapi through a gateway": (lambda: {"body": json.dumps(vapi_webhook(vapi()))}, "made"),
    "retell scrubbed": (
        lambda: json.dumps(retell(values=False)).replace(
            "transcript_object", "scrubbed_transcript_with_tool_calls"
        ),
        "wait",
    ),
    "elevenlabs parts in javascript": (lambda: camel(elevenlabs(total=False)), in_parts),
    "vapi webhooks": (
        lambda: [
            {"message": {"type": "status-update", "call": {"id": "call-1", "orgId": "o"}}},
            vapi_webhook(vapi(metrics=False), "conversation-update"),
            vapi_webhook(vapi()),
            {"headers": {}, "body": vapi_webhook(vapi())},
            {"id": "unanswered", "type": "outboundPhoneCall", "status": "ended"},
        ],
        "made",
    ),
    "vapi messages": (lambda: vapi_webhook(vapi(metrics=False)), "wait"),
    "retell": (retell, "made"),
    "retell webhooks": (
        lambda: [
            {"event": "call_started", "call": {"call_id": "call-1", "call_status": "ongoing"}},
            {"event": "call_ended", "call": retell(values=False)},
            {"event": "call_analyzed", "call": retell()},
        ],
        "made",
    ),
    "retell list": (lambda: {"items": [retell()], "has_more": False}, "made"),
    "retell words": (lambda: retell(values=False), "wait"),
    "elevenlabs": (elevenlabs, "made"),
    "elevenlabs webhook": (
        lambda: {"type": "post_call_transcription", "data": elevenlabs()},
        "made",
    ),
    "elevenlabs with no words": (
        lambda: re.sub('"(Hi|Yes)"', "null", json.dumps(elevenlabs())),
        "made",
    ),
    "elevenlabs parts": (lambda: elevenlabs(total=False), in_parts),
    "elevenlabs oldest": (lambda: elevenlabs(total=False, level=False), in_parts),
    "livekit": (livekit, "wait"),
    "livekit by its instants": (lambda: livekit(e2e=False), "wait"),
    "livekit history": (lambda: livekit()["chat_history"], "wait"),
    "livekit history in javascript": (lambda: camel(livekit()["chat_history"]), "wait"),
    "livekit items": (lambda: json.dumps(livekit()["chat_history"]["items"]), "wait"),
    "livekit events": (lambda: livekit()["events"], "wait"),
    "livekit with no history": (lambda: livekit() | {"chat_history": None}, "wait"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_call(cli, save, case):
    make, wait = CASES[case]
    path = save(make())
    result, records = cli("report", path), cli.records(path)
    assert (waits_of(records), result.err) == (true(wait), "")
    assert set(map(is_estimate, answered(records))) == {not case.startswith("livekit")}
    assert "leaves out" in result.words
    assert {record["status"] for record in records} <= {"answered", "unprompted"}
    assert len({record["conversation_id"] for record in records}) == 1


@pytest.mark.parametrize("make", [vapi, retell, elevenlabs, livekit])
def test_a_list_and_a_folder_of_calls(cli, save, tmp_path, make):
    save(json.dumps([make("a"), make("b")]), "list.json")
    save(make("b"), "again.json")
    groups = cli.report(tmp_path, "--by", "conversation")["groups"]
    assert [(g["by"]["conversation"], g["turns"]["answered"]) for g in groups] == [
        ("a", 7),
        ("b", 7),
    ]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("make", [vapi, elevenlabs])
def test_every_view(cli, save, tmp_path, make, view):
    assert_shows(cli, view, save(make()), tmp_path)


def test_stages_labels_and_words(cli, save):
    turn, record = TURNS[0], cli.records(save(vapi() | {"metadata": {"plan": "pro"}}))[0]
    stages = [turn.eou, None, None, turn.llm, turn.tts, None, turn.buffer]
    assert (list(record["stages"].values()), record["text"]) == (stages, "Hi Hi")
    labels = {"source": "vapi", "plan": "pro", "assistant_id": "a", "call_type": "webCall"}
    assert (record["id"], record["attributes"]) == ("call-1#1", labels)


def test_a_caller_who_got_no_answer(cli, save):
    call = retell(values=False)
    del call["transcript_object"][3]
    (lost,) = (record for record in cli.records(save(call)) if record["status"] == "no_reply")
    assert lost["waited_ms"] == pytest.approx(TURNS[2].end - 900 - TURNS[1].end)


def test_turns_with_no_time_of_their_own_are_drawn_one_after_another(cli, save):
    events = json.loads(cli("perfetto", save(retell() | {"transcript_object": []})).out)
    starts = [e["ts"] for e in events["traceEvents"] if e["ph"] == "X" and "call-1#" in e["name"]]
    assert len(set(starts)) == len(TURNS)


def test_a_call_with_no_usable_times(cli, save):
    bare = retell("b", values=False) | {"transcript_object": None}
    assert "only percentiles" in cli.error("report", save(bare))
    assert cli.report(save([retell(), bare]))["turns"]["incomplete"] == 1
    text = json.dumps(elevenlabs(total=False)).replace("convai_asr", "other")
    assert "conversation_turn_metrics have no" in cli.error("report", save(text))
    history = json.dumps(livekit()["chat_history"]).replace('"metrics"', '"other"')
    assert "no metrics on its messages" in cli.error("report", save(history))


def test_compare_warns_between_platforms(cli, save):
    result = cli("compare", save(vapi(), "a"), save(retell(), "b"))
    assert "A has Vapi's turn latency, and B has Retell's" in result.words
