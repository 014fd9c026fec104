"""Fuzzes the readers, and all that follows them, with atheris. Keep each find as a test.

Usage: fuzz.py CORPUS_FOLDER -max_total_time=300
Put any small files of your own in the folder first, such as a workbook or a Parquet file.
"""

import contextlib
import gzip
import io
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["otelvoice"]):
    import otelvoice.analysis  # noqa: F401 - `main` would load it later, uninstrumented
    from otelvoice._cli.main import main
    from otelvoice._server.receive.accept import accept
    from otelvoice._server.refusal import Refused
    from otelvoice._server.store.folder import spans_in
    from otelvoice._server.store.log import Encoding
    from otelvoice._support.errors import UserError
    from otelvoice.analysis._recordings.references import References
    from otelvoice.analysis._sources.column_options import ColumnOptions
    from otelvoice.analysis._sources.map_file import read_map

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from traffic import sample_spans

from support.stored import DATA

INPUT = Path(tempfile.mkdtemp(), "input")
COMMANDS = (
    ["report", "--by=status"],
    ["perfetto"],
    ["records", "--csv"],
    ["whatif"],
    ["report", "--json", "--column=wait_ms=total+ttft", "--column=speech_end=timestamp"],
)
# A small example for each reader of rows, events and calls.
SHAPES = (
    "timestamp,eou_delay,ttft,ttfb,total\n2026-05-04T09:40:58,0.3,0.6,0.2,1.1\n,,0.6,0.2,\n",
    "turn,t_user_eos,first_audio,playback_start,status\n1,1779552712.0,1779552713,1779552713.1,ok\n",
    "turn,stage,latency_ms\n1,stt,200\n1,llm,500\n1,tts,150\n1,total,1000\n",
    '{"call_id":"c","turns":[{"id":1,"metrics":{"e2e_ms":900,"stt_ms":"0.1 s"}}]}',
    '{"e2e":{"0":1.5,"1":2},"turn":{"0":1,"1":2}}',
    "12:00:01 INFO EOU metrics: end_of_utterance_delay=0.5\nINFO LLM metrics {'ttft': 0.4}\n"
    '{"type":"tts_metrics","ttfb":0.2,"duration":1,"speech_id":"a","timestamp":1776148527.4}\n',
    "DEBUG ASTTService#0 TTFB: 0.2s\nDEBUG ALLMService#0 TTFB: 0.5s\n"
    '{"type":"metrics","data":{"ttfb":[{"processor":"ATTSService#0","value":0.2}]}}\n',
    '{"total_secs":1.5,"measured_from":"user_silence","user_turn_start_time":1779188991.1,'
    '"contributions":[{"key":"transcription","duration_secs":0.3}],"ttfb":[{"processor":"TTS"}]}',
    '{"id":"c","startedAt":"2026-05-06T10:17:51Z","artifact":{"messages":[{"role":"user","endTime":'
    '1778062680318},{"role":"bot","time":1778062683057}],"performanceMetrics":{"turnLatencies":'
    '[{"turnLatency":2653,"modelLatency":900}]}}}',
    '{"call_id":"c","latency":{"e2e":{"values":[900]}},"transcript_object":[{"role":"user","words":'
    '[{"start":1,"end":2}]},{"role":"agent","words":[{"start":3,"end":4}]}]}',
    '{"conversation_id":"c","transcript":[{"role":"user","message":"a","time_in_call_secs":1},'
    '{"role":"agent","message":"b","conversation_turn_metrics":{"metrics":'
    '{"convai_ttf_audio_since_silence":{"elapsed_time":1.3}}}}]}',
    '{"items":[{"type":"message","role":"user","content":["a"],"metrics":{"stopped_speaking_at":'
    '1779221007.5}},{"type":"message","role":"assistant","content":[],"metrics":{"e2e_latency":1}}]}',
    '{"name":"turn","traceId":"a","id":"b","startTime":"2026-12-25T11:22:39.043Z","duration_ms":9,'
    '"events":[{"name":"e","time":1779221007}],"metadata":{"attributes":{"turn.number":"1"}}}',
)


def one_input(data):
    INPUT.write_bytes(data)
    command = COMMANDS[len(data) % len(COMMANDS)]
    with (
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        assert main([*command, str(INPUT)]) in (0, 2)
    with contextlib.suppress(UserError):
        References(INPUT)
    with contextlib.suppress(UserError):
        ColumnOptions.of([data[:80].decode(errors="replace"), *read_map(INPUT).columns])
    for encoding in (Encoding.PROTOBUF, Encoding.JSON):
        with contextlib.suppress(Refused):
            accepted = accept(data, encoding)
            assert not accepted.spans or len(spans_in(accepted.message, encoding)) == accepted.spans


def seed(corpus):
    corpus.mkdir(exist_ok=True)
    (corpus / "protobuf").write_bytes(encode_spans(sample_spans(1)[:7]).SerializeToString())
    (corpus / "csv").write_text("id;e2e_ms;stages.endpoint;city\nq1;900,5;400;Oslo\n")
    (corpus / "record").write_text('{"id":"q","heard_ms":9,"at":{"endpoint":4},"path":{"llm":9}}\n')
    (corpus / "refs").write_text("q0\tHello\t0.5\t2\n")
    (corpus / "map").write_text('[columns]\nwait_ms = "a+b:s"\n')
    for number, text in enumerate(SHAPES):
        (corpus / f"shape{number}").write_text(text)
    for number, path in enumerate(path for path in DATA.rglob("*") if path.is_file()):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (corpus / str(number)).write_bytes(content[:12_000])


if __name__ == "__main__":
    seed(Path(sys.argv[1]))
    atheris.Setup([sys.argv[0], "-max_len=12000", *sys.argv[1:]], one_input)
    atheris.Fuzz()
