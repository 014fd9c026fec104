"""The dashboard and reports on ten million spans in an embedded ClickHouse.

Their figures are checked against a file of the calls.
"""

import statistics
import tempfile
import time
import warnings
from pathlib import Path

from traffic import sample_spans

from otelvoice import analysis
from otelvoice.exporters import OTLPJsonLinesExporter
from otelvoice.exporters._sdk import from_sdk

from support.clickhouse import insert, make_table
from support.server import serving

SPANS = 10_000_000
STEP_S = 600
LATEST = 20  # copies, which are added last, so that they are still recent when the table is full
REPEATS = 5


def copy(client, first, last, ended):
    """Each copy has its own ids and calls, and is older. Copy 0 ends now. One in 50 comes twice."""
    shift = f"toIntervalSecond({time.time() - ended:.0f} - toInt64(n) * {STEP_S})"
    client.command(f"""
        INSERT INTO otel.otel_traces SELECT * EXCEPT n REPLACE (
            Timestamp + {shift} AS Timestamp,
            lower(hex(MD5(concat(TraceId, toString(n))))) AS TraceId,
            mapApply((k, v) -> (k, if(k = 'gen_ai.conversation.id', concat(v, '/', n), v)),
                SpanAttributes) AS SpanAttributes,
            arrayMap(t -> t + {shift}, `Events.Timestamp`) AS `Events.Timestamp`)
        FROM (SELECT *, arrayJoin(
                arrayConcat(range({first}, {last}), range({first}, {last}, 50))) AS n
            FROM otel.sample)
        SETTINGS max_block_size = 16, min_insert_block_size_rows = 200000,
            max_partitions_per_insert_block = 0""")


def timed(name, call):
    began = time.perf_counter()
    report = call()
    print(f"{name}: {report['turns']['total']:,} turns in {time.perf_counter() - began:.1f} s")
    return report


def seconds(server, path):
    began = time.perf_counter()
    reply = server.get(path)
    assert (reply.ok, 'id="error"' in reply.text) == (True, False), path
    return time.perf_counter() - began


def dashboard(url, call):
    pages = {
        "the last hour": "/",
        "one language": "/?where=language=ko",
        "the list of calls": "/calls",
        "a call": f"/call?id={call}",
        "a search for its id": f"/calls?search={call}",
        "/api/explain": "/api/explain",
        "the last 24 hours": "/?since=24h",
        "a search for words, in all": "/calls?search=purple+unicycle",
    }
    with serving(f"{url}&timeout=600", "--budget", "call-centre") as server:
        print(f"{'seconds':28} first  median of {REPEATS} more")
        for name, path in pages.items():
            first, *more = (seconds(server, path) for _ in range(1 + REPEATS))
            print(f"{name:28} {first:5.2f}  {statistics.median(more):5.2f}", flush=True)
        print(f"{'everything':28} {seconds(server, '/?since=all'):5.2f}")
        for since in ("1h", "24h"):
            print(f"{since}: {server.json('/api/explain', since=since)['turns']['total']:,} turns")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    spans = sample_spans(100)
    revised = {span.context.trace_id for span in spans if span.name == "voice.update"}
    revised.pop()  # one in 450 is left, whose spans must be fetched
    spans = [span for span in spans if span.context.trace_id not in revised]
    with tempfile.TemporaryDirectory() as folder:
        OTLPJsonLinesExporter(Path(folder, "one.jsonl")).export(spans)
        once = analysis.report(Path(folder, "one.jsonl"))
        client, url = make_table(Path(folder, "clickhouse"))
        client.command("CREATE TABLE otel.sample AS otel.otel_traces")
        insert(client, map(from_sdk, spans), "otel.sample")
        copies = SPANS // len(spans) + 1
        ended = max(span.end_time for span in spans) / 1e9
        copy(client, LATEST, copies, ended)
        copy(client, 0, LATEST, ended)
        print(f"{client.command('SELECT count() FROM otel.otel_traces'):,} rows")
        client.close()  # an embedded engine belongs to one process
        dashboard(url, f"{spans[0].attributes['gen_ai.conversation.id']}/{copies // 2}")
        whole = timed("everything", lambda: analysis.report(url))
        assert whole["turns"] == {status: n * copies for status, n in once["turns"].items()}
        for name, metric in once["metrics"].items():  # copies leave every percentile where it was
            assert all(whole["metrics"][name][p] == metric[p] for p in ("p50", "p95", "p99", "max"))
        timed("one language", lambda: analysis.report(url, where={"language": "ko"}))
        timed("one hour", lambda: analysis.report(url, since="25h", until="24h"))
