"""The same spans, however they are wrapped, give the records that they give as OTLP."""

import json
import sys

import pandas as pd
import pytest

from support.stored import DATA, stored_spans, unzipped
from support.timings import as_csv

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CALLS = ("pipecat-seed1", "livekit-seed1", "format-1")


def iso(ns):
    return pd.Timestamp(ns, tz="UTC").isoformat()


def flat(span, time=int):
    events = [
        {"name": e.name, "timestamp": time(e.time), "attributes": e.attributes} for e in span.events
    ]
    ids = {"trace_id": span.trace_id, "span_id": span.span_id, "parent_id": span.parent_id}
    times = {"start_time": time(span.start), "end_time": time(span.end), "events": events}
    about = {"attributes": span.attributes, "resource": span.resource}
    return {"name": span.name, **ids, **times, **about, "status": "ERROR" if span.failed else "OK"}


def javascript(span):
    row = flat(span, lambda ns: divmod(ns, 10**9))
    ids = {"traceId": span.trace_id, "spanId": span.span_id}
    times = {"startTime": row["start_time"], "duration": divmod(span.end - span.start, 10**9)}
    same = {key: row[key] for key in ("name", "attributes", "events", "resource")}
    parent = {"parentSpanContext": span.parent_id and {"spanId": span.parent_id}}
    return {"spanContext": ids, **parent, **times, **same, "status": {"code": 2 * span.failed}}


def with_numeric_ids(span):
    ids = {key: id and int(id, 16) for key, id in flat(span).items() if key.endswith("_id")}
    return flat(span) | ids


def phoenix(spans):
    rows = []
    for span in reversed(spans):
        row = {key: value for key, value in flat(span, iso).items() if key != "resource"}
        row |= {f"context.{key}": row.pop(key) for key in ("trace_id", "span_id")}
        row |= {key: pd.Timestamp(row[key]) for key in ("start_time", "end_time")}
        for key, value in sorted(row.pop("attributes").items()):
            first, _, rest = f"attributes.{key}".replace(".", "\0", 1).partition(".")
            column = first.replace("\0", ".")
            row[column] = (row.get(column) or {}) | {rest: value} if rest else value
        rows.append(row | {"status_code": row.pop("status")})
    return pd.DataFrame(rows).set_index("context.span_id", drop=False)


def langfuse(span):
    strings = {k: v if isinstance(v, str) else json.dumps(v) for k, v in span.attributes.items()}
    moved = {key: strings.pop(key, None) for key in ("input", "output")}
    ids = {"id": span.span_id, "traceId": span.trace_id, "parentObservationId": span.parent_id}
    times = {"startTime": iso(span.start), "endTime": iso(span.end), "latency": 1.5}
    about = {"name": span.name, "type": "SPAN", "level": "ERROR" if span.failed else "DEFAULT"}
    return ids | times | about | moved | {"metadata": {"attributes": strings}}


def as_text(row):
    return {key: json.dumps(v) if isinstance(v, dict | list) else v for key, v in row.items()}


def renamed(**names):
    return lambda spans: [{names.get(k, k): v for k, v in flat(span).items()} for span in spans]


def inline(span):
    row = flat(span)
    return row.pop("attributes") | row


WHOLE = {
    "other names": renamed(start_time="started_at", end_time="finished_at", attributes="tags"),
    "short names": renamed(trace_id="trace", span_id="span", start_time="t0", end_time="t1"),
    "ns": lambda spans: list(map(flat, spans)),
    "iso": lambda spans: [flat(span, iso) for span in spans],
    "csv": lambda spans: as_csv([as_text(flat(span)) for span in spans]),
    "javascript": lambda spans: {"spans": list(map(javascript, spans))},
    "numeric ids": lambda spans: list(map(with_numeric_ids, spans)),
    "in a log": lambda spans: "".join(f"INFO span {json.dumps(flat(span))}\n" for span in spans),
}
# These keep only ms, or lose the resource. Langfuse has no events, which LiveKit's and ours need.
ROUGH = {
    "inline attributes": lambda spans: list(map(inline, spans)),
    "seconds": lambda spans: [flat(span, lambda ns: ns / 1e9) for span in spans],
    "phoenix lines": lambda spans: phoenix(spans).to_json(
        orient="records", lines=True, date_format="iso"
    ),
    "phoenix by columns": lambda spans: phoenix(spans).to_json(date_format="epoch"),
    "phoenix csv": lambda spans: phoenix(spans).to_csv(),
    "phoenix parquet": lambda spans: phoenix(spans).to_parquet(),
    "langfuse": lambda spans: {"data": list(map(langfuse, spans)), "meta": {"page": 1}},
    "langfuse trace": lambda spans: {
        "id": "t",
        "latency": 60,
        "observations": list(map(langfuse, spans)),
    },
    "langfuse text": lambda spans: [as_text(langfuse(span)) for span in spans],
    "langfuse csv": lambda spans: as_csv([as_text(langfuse(span)) for span in spans]),
}


def otlp(call):
    return next((DATA / call).glob("spans.jsonl*"))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("form", WHOLE)
def test_one_span_a_line(cli, save, call, form):
    assert cli.records(save(WHOLE[form](stored_spans(call)))) == cli.records(otlp(call))


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize("call", CALLS[:2])
@pytest.mark.parametrize("form", ROUGH)
def test_back_ends(cli, save, call, form):
    found = cli.records(path := save(ROUGH[form](stored_spans(call))))
    assert cli("records", path).err == ""
    for record, expected in zip(found, cli.records(otlp(call)), strict=True):
        assert record["status"] == expected["status"]
        assert record["stages"] == pytest.approx(expected["stages"], abs=2)


def test_spans_with_no_trace_id_are_not_taken_for_turns(cli, save):
    rows = renamed(trace_id="run")(stored_spans(CALLS[0]))
    assert "no trace id" in cli.error("report", save(rows))


def requests():
    return unzipped("pipecat-seed1/spans.jsonl.gz").splitlines()


def groups():
    return [group for line in requests() for group in json.loads(line)["resourceSpans"]]


def prefixed(messages):
    frames = map(zstd.compress, messages)
    return b"".join(len(frame).to_bytes(4, "big") + frame for frame in frames)


WRAPPED = {
    "grafana": lambda: json.dumps({"batches": groups()}).replace(
        "scopeS", "instrumentationLibraryS"
    ),
    "tempo": lambda: {"trace": {"resourceSpans": groups()}, "metrics": {"inspectedBytes": "1"}},
    "jaeger lines": lambda: [{"result": {"resourceSpans": [group]}} for group in groups()],
    "jaeger chunks": lambda: b"".join(b'{"result":' + line + b"}" for line in requests()),
    "jaeger pretty": lambda: "".join(
        json.dumps({"result": json.loads(r)}, indent=1) for r in requests()
    ),
    "zstd frames": lambda: b"".join(zstd.compress(line + b"\n") for line in requests()),
    "zstd of protobuf": lambda: zstd.compress(unzipped("pipecat-seed1/spans.pb.gz")),
    "collector json": lambda: prefixed(requests()),
}


@pytest.mark.parametrize("form", WRAPPED)
def test_wrapped_otlp(cli, save, form):
    result = cli("records", save(WRAPPED[form]()))
    assert (result.out, result.err) == (cli("records", otlp(CALLS[0])).out, "")


def test_the_collectors_compressed_protobuf(cli, save, app, clock):
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    from support.app import plain_turn

    records = [plain_turn(clock).record() for _ in range(3)]
    messages = [encode_spans([span]).SerializeToString() for span in app.spans]
    assert cli.records(save(prefixed(messages))) == records


def test_zstd_has_the_limit_of_gzip(cli, save):
    assert "times its size" in cli.error("report", save(zstd.compress(b"x" * 70 * 2**20)))
