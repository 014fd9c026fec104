"""Reports on ten million spans in an embedded ClickHouse, checked against a file of the calls."""

import tempfile
import time
import warnings
from pathlib import Path

from traffic import sample_spans

from otelvoice import analysis
from otelvoice.exporters import OTLPJsonLinesExporter
from otelvoice.exporters._sdk import from_sdk

from support.app import EPOCH_MS
from support.clickhouse import insert, make_table

SPANS = 10_000_000
STEP_S = 600


def copy(client, copies):
    """Each copy has its own ids and conversations, and comes later. One in fifty is sent twice."""
    shift = f"toIntervalSecond(n * {STEP_S})"
    client.command(f"""
        INSERT INTO otel.otel_traces SELECT * EXCEPT n REPLACE (
            Timestamp + {shift} AS Timestamp,
            lower(hex(MD5(concat(TraceId, toString(n))))) AS TraceId,
            mapApply((k, v) -> (k, if(k = 'gen_ai.conversation.id', concat(v, '/', n), v)),
                SpanAttributes) AS SpanAttributes,
            arrayMap(t -> t + {shift}, `Events.Timestamp`) AS `Events.Timestamp`)
        FROM (SELECT *, arrayJoin(arrayConcat(range({copies}), range(0, {copies}, 50))) AS n
            FROM otel.sample)
        SETTINGS max_block_size = 16, min_insert_block_size_rows = 200000,
            max_partitions_per_insert_block = 0""")


def timed(name, call):
    began = time.perf_counter()
    report = call()
    print(f"{name}: {report['turns']['total']:,} turns in {time.perf_counter() - began:.1f} s")
    return report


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
        copy(client, copies)
        print(f"{client.command('SELECT count() FROM otel.otel_traces'):,} rows")
        whole = timed("everything", lambda: analysis.report(url))
        assert whole["turns"] == {status: n * copies for status, n in once["turns"].items()}
        for name, metric in once["metrics"].items():  # copies leave every percentile where it was
            assert all(whole["metrics"][name][p] == metric[p] for p in ("p50", "p95", "p99", "max"))
        timed("one language", lambda: analysis.report(url, where={"language": "ko"}))
        hour = {"since": str(EPOCH_MS + 10**8), "until": str(EPOCH_MS + 10**8 + 3_600_000)}
        timed("one hour", lambda: analysis.report(url, **hour))
        client.close()
