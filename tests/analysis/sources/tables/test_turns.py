"""What a table's rows become, and what the user is told of it."""

import json

import pandas as pd
import pytest

from otelvoice import analysis

from support.timings import TURNS, as_csv, true, waits_of
from support.views import VIEWS, assert_shows

PARTS = [
    {"eou_delay": t.eou / 1000, "ttft": t.llm / 1000, "ttfb": t.tts / 1000, "total": t.sum / 1000}
    for t in TURNS
]
WAITS = [{"turn": t.number, "e2e_ms": t.wait} for t in TURNS]


def statuses(records):
    return [record["status"] for record in records]


def test_the_user_is_told_how_it_was_read_and_what_it_leaves_out(cli, save):
    result = cli("check", save(as_csv(PARTS)), "--budget", "sub-second")
    assert "total (seconds) as the wait, eou_delay (seconds) as end-of-turn detection" in result.err
    assert "It leaves out any time between those stages" in result.words
    assert "(this rests on estimates)" in result.words


@pytest.mark.parametrize("view", VIEWS)
def test_every_view(cli, save, tmp_path, view):
    assert_shows(cli, view, save(as_csv(PARTS)), tmp_path)


def test_its_records_read_back_the_same(cli, save):
    records = cli.records(save(as_csv(PARTS)))
    assert cli.records(save(records, "lines")) == records
    assert cli.records(save(cli("records", save(as_csv(PARTS)), "--csv").out, "csv")) == records


def test_the_lists_of_a_document_are_named(cli, save):
    path = save({"before": WAITS[:3], "after": WAITS[3:], "warmup": [{"e2e_ms": 9000}]})
    assert "under before, after, and not those under warmup" in cli("report", path).err
    assert waits_of(cli.records(path, "--where", "group=before")) == true("wait", TURNS[:3])


def test_rows_that_are_no_answer(cli, save):
    rows = [
        {"ttft": 0.4, "ttfb": 0.2, "total": 0.6},
        *PARTS,
        {"eou_delay": 0.0, "ttft": 0.4, "ttfb": 0.2, "total": 0.6},
        {"eou_delay": 0.5, "ttft": 0.4},
        {"eou_delay": 0.5, "ttft": 0.4, "errors": "tts timed out"},
        {"eou_delay": 0.5, "status": "Interrupted"},
        {"eou_delay": 0.5, "ttft": 4, "ttfb": 0.5, "total": 5, "status": "timeout"},
    ]
    records = cli.records(save(as_csv(rows)))
    others = ["incomplete", "incomplete", "no_reply", "superseded", "no_reply"]
    assert statuses(records) == ["unprompted", *["answered"] * 7, *others]
    assert records[-1]["waited_ms"] == 5000


def test_a_damaged_endpoint_does_not_make_a_turn_a_greeting(cli, save):
    rows = [*PARTS, {"eou_delay": "#REF!", "ttft": 0.4, "ttfb": 0.2, "total": 1.1}]
    assert waits_of(cli.records(save(as_csv(rows))))[-1] == 1100
    rows[-1]["total"] = None
    assert statuses(cli.records(save(as_csv(rows))))[-1] == "incomplete"


def test_a_damaged_speech_end_does_not_make_a_turn_a_greeting(cli, save):
    rows = [{"speech_end": t.unix(), "playback_start": t.unix(t.wait)} for t in TURNS]
    rows[0]["speech_end"] = "#REF!"
    assert cli.report(save(as_csv(rows)))["turns"]["incomplete"] == 1


def test_a_row_in_seconds_among_rows_in_ms(cli, save):
    assert statuses(cli.records(save([*WAITS, {"turn": 8, "e2e_ms": 2.4}])))[-1] == "incomplete"


def test_ids_times_words_and_labels(cli, save):
    rows = [
        {
            "Call ID": 7,
            "turn_id": t.number,
            "created_at": t.iso(),
            "latency": {"e2e_s": t.wait / 1e3},
        }
        | {"meta": {"user_text": "Hi", "model": "small"}, "tool_calls": [{"duration_ms": 80}] * 2}
        for t in reversed(TURNS)
    ]
    first = (records := cli.records(save(rows)))[0]
    assert waits_of(records) == true("wait")
    assert (first["id"], first["conversation_id"], first["text"]) == ("1", "7", "Hi")
    assert first["start_unix_ms"] == TURNS[0].unix() * 1000
    assert cli.report(save(rows), "--by", "meta.model")["groups"][0]["by"] == {
        "meta.model": "small"
    }


@pytest.mark.parametrize(
    "document",
    [
        {"call-a": WAITS[:3], "call-b": WAITS[3:], "slowest": WAITS[4:6]},
        {"alpha": {"turns": WAITS[:3]}, "beta": {"turns": WAITS[3:]}},
        {"warmup": [{"turn": 0, "e2e_ms": 9000}], "results": WAITS},
        {"values": [["turn", "e2e_ms"], *(list(row.values()) for row in WAITS)]},
        {"id": "c", "turnLatenciesMs": [t.wait for t in TURNS], "totalMs": 41_000},
        [{"e2e_ms": t.wait, "tool_calls": [{"latency_ms": 200}]} for t in TURNS],
        [*WAITS, {"type": "session_summary", "e2e_ms": 1400}],
        [{"severity": "INFO", "jsonPayload": {"total_latency": t.wait}} for t in TURNS],
        [{"timestamp": 1, "message": json.dumps(row)} for row in WAITS],
        [{"log": f"INFO turn={t.number} e2e={t.wait}ms\n", "stream": "stdout"} for t in TURNS],
        [
            {"role": role, "latency_ms": ms}
            for t in TURNS
            for role, ms in (("user", t.stt), ("assistant", t.wait))
        ],
        "".join(f"12:00:01 INFO app - Total latency: {t.wait / 1000}s\n" for t in TURNS),
        "".join(f"[12:00:01] TTFT: 0.4s | E2E: {t.wait} ms\n" for t in TURNS),
        "".join(f"INFO LLM TTFT: 0.4s\nINFO E2E: 1.2s\nINFO {json.dumps(r)}\n" for r in WAITS),
        [{"type": "metrics"} | row for each in WAITS for row in ({"tokens": 4}, each)],
        as_csv(WAITS, delimiter="|") + "(7 rows)\n",
        {"turns": WAITS, "summary": {"p50_e2e_ms": 1500, "e2e_ms": 1400}},
        {"id": "c", "status": "done", "e2e_ms": 1400, "turns": WAITS},
        {
            "result": {
                "runs": [{"name": "a", "turns": WAITS[:3]}, {"name": "b", "turns": WAITS[3:]}]
            }
        },
        {"results": WAITS, "stages": [{"name": "llm", "p50_ms": 1}] * 20, "total_duration_s": 60},
        {"data": {f"speech_{row['turn']}": row for row in WAITS}},
        {f"speech_{row['turn']}": row for row in WAITS},
        {"turn": [row["turn"] for row in WAITS], "e2e_ms": [row["e2e_ms"] for row in WAITS]},
        [{"call_id": "a", "turns": WAITS[:3]}, {"call_id": "b", "turns": WAITS[3:]}],
        *(
            pd.DataFrame(WAITS).to_json(orient=orient)
            for orient in ("columns", "index", "split", "records", "table")
        ),
        as_csv([{"id": row["turn"], "metrics": json.dumps(row)} for row in WAITS]),
        "| turn | E2E (ms) |\n|---|--:|\n" + "".join(f"| {t.number} | {t.wait} |\n" for t in TURNS),
        "```\nturn,E2E\n,(ms)\n" + as_csv(WAITS).partition("\n")[2] + "```\n",
        "Latency report\nTotal latency,\n\n" + as_csv(WAITS) + "Average,1500\np95,1900\nmax\n",
        "".join(
            f"2026-05-04 09:40:58,123 INFO app: turn {json.dumps(r)}\nINFO ok\n" for r in WAITS
        ),
        "".join(f"12:00:01 DEBUG latency {row}\n" for row in WAITS),
        "".join(
            f"12:00:01 INFO e2e={t.wait}ms llm=3\n12:00:02 INFO GET latency=3ms\n" for t in TURNS
        ),
    ],
    ids=lambda document: "",
)
def test_rows_however_they_are_wrapped(cli, save, document):
    records = cli.records(path := save(document))
    assert waits_of(records) == true("wait")
    assert cli.report(path)["turns"]["total"] == len(TURNS)


@pytest.mark.parametrize("form", [as_csv, list], ids=["csv", "json"])
@pytest.mark.parametrize("has_id", [True, False])
@pytest.mark.parametrize(
    ("steps", "wait"),
    [
        (lambda t: [{"stage": s, "latency_ms": ms} for s, ms in
                    (("stt", t.stt), ("llm", t.llm), ("tts", t.tts), ("total", t.wait))], "wait"),
        (lambda t: [{"metric": s, "value": ms / 1000} for s, ms in
                    (("eou_delay", t.eou), ("ttft", t.llm), ("ttfb", t.tts))], "sum"),
        (lambda t: [{"event": s, "timestamp": t.unix(ms)} for s, ms in
                    (("user_stopped_speaking", 0), ("bot_started_speaking", t.wait),
                     ("bot_stopped_speaking", t.wait + t.reply))], "wait"),
        (lambda t: [{"eou_delay": t.eou}, {"ttft": t.llm}, {"ttfb": t.tts}, {"ttfb": 99}], "sum"),
        (lambda t: [{"type": "EOU", "delay": t.eou}, {"type": "LLM", "ttft": t.llm},
                    {"type": "TTS", "ttfb": t.tts}], "sum"),
    ],
    ids=range(5),
)  # fmt: skip
def test_several_rows_for_each_turn(cli, save, steps, wait, has_id, form):
    rows = [({"turn": t.number % 4} if has_id else {}) | row for t in TURNS for row in steps(t)]
    assert waits_of(cli.records(save(form(rows)))) == true(wait)


def test_a_log_of_several_kinds_of_message(cli, save):
    rows = [
        row
        for t in TURNS
        for row in (
            {"type": "ConversationText", "role": "user", "content": "Hi"},
            {"type": "AgentStartedSpeaking", "total_latency": t.made / 1000, "tts_latency": 0.2},
            {"type": "LatencyReport", "total_latency": t.made / 1000, "tts_latency": 0.2}
            | {"ttt_token_latency": t.llm / 1000},
            {"type": "Ping", "latency_ms": 80},
        )
    ]
    assert waits_of(cli.records(path := save(rows))) == true("made")
    assert cli.report(path)["turns"]["total"] == len(TURNS)


def test_a_table_of_messages(cli, save):
    rows = [
        row
        for t in TURNS
        for row in ({"role": "user", "stt_ms": t.stt}, {"role": "assistant", "v2v_ms": t.wait})
    ]
    assert statuses(cli.records(save(as_csv(rows)))) == ["answered"] * 7


def test_columns_by_option_by_map_and_from_python(cli, save):
    path = save(
        as_csv([{"a": t.end / 1000, "b": (t.end + t.wait) / 1000, "c": "x"} for t in TURNS])
    )
    columns = {"speech_end": "a:s", "playback_start": "b", "conversation_id": "c"}
    records = cli.records(path, *(f"--column={field}={name}" for field, name in columns.items()))
    assert (waits_of(records), records[0]["conversation_id"]) == (true("wait"), "x")
    toml = "[columns]\n" + "".join(f'{field} = "{name}"\n' for field, name in columns.items())
    assert cli.records(path, "--map", save(toml, "map.toml")) == records
    assert analysis.records(path, columns=columns) == records


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("wait_ms=e2e_m", "matches no column: did you mean e2e_ms?"),
        ("wiat_ms=e2e_ms", "did you mean wait_ms?"),
        ("e2e_ms", "takes FIELD=NAME[:UNIT]"),
    ],
)
def test_a_column_option_that_matches_nothing(cli, save, option, message):
    assert message in cli.error("report", save(as_csv(WAITS)), "--column", option)


@pytest.mark.parametrize(
    ("ms", "words"), [(2, "2.0 ms, which is too short"), (1_200_000, "20.0 min")]
)
def test_an_unbelievable_wait_gets_a_message_and_never_passes(cli, save, ms, words):
    path = save([{"format": 1, "id": "a", "e2e_ms": ms}] * 3)
    assert words in cli("report", path).words
    assert words in cli("records", path).err
    assert words in cli("compare", path, path).words
    assert cli("check", path, "--budget", "sub-second").code != 0


def test_compare_warns_of_sides_that_measure_different_things(cli, save):
    heard = [{"speech_end": t.unix(), "playback_start": t.unix(t.wait)} for t in TURNS]
    sums, instants = save(as_csv(PARTS), "a"), save(heard, "b")
    warning = "different things. A has a sum of stage times, and B has the wait inside the app"
    assert warning in cli("compare", sums, instants).words
    assert "different things" not in cli("compare", sums, sums).words
