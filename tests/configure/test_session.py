"""Whole processes: how they exit, are killed, fork, and share a provider or a folder."""

import json
import signal

import pytest

from support.cli import read_lines
from support.programs import run_app, start_app, wait_until

OWN_PROVIDER = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
provider, memory = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(memory))
"""


def statuses(records):
    return sorted((record["id"], record["status"]) for record in records)


def test_exit_loses_nothing_even_in_a_burst(tmp_path, cli):
    _, err = run_app(
        tmp_path,
        """
        otelvoice.configure("run", service="shop")
        os.mkdir("elsewhere"); os.chdir("elsewhere")
        for n in range(3000):
            one_turn(n)
        otelvoice.start_turn("open").endpoint(silence_ms=1)
        """,
    )
    expected = sorted([(str(n), "answered") for n in range(3000)] + [("open", "incomplete")])
    written = read_lines(tmp_path / "run/turns.jsonl")
    assert statuses(written) == statuses(cli.records(tmp_path / "run/spans.jsonl")) == expected
    assert (written[0]["attributes"], err) == ({"service": "shop"}, "")
    assert '"2999: ' in (tmp_path / "run/trace.json").read_text()


@pytest.mark.parametrize(
    ("handler", "code"),
    [("", -signal.SIGTERM), ("signal.signal(signal.SIGTERM, lambda *_: os._exit(7))", 7)],
)
def test_sigterm_loses_nothing_and_takes_its_course(tmp_path, cli, handler, code):
    app = start_app(
        tmp_path,
        f"""
        {handler}
        otelvoice.configure("run")
        for n in range(10**6):
            one_turn(n)
            print(n, flush=True)
        """,
    )
    finished = [app.stdout.readline().strip() for _ in range(300)]
    app.terminate()
    finished += app.stdout.read().split()
    assert app.wait(60) == code
    for records in (read_lines(tmp_path / "run/turns.jsonl"), cli.records(tmp_path / "run")):
        assert {(id, "answered") for id in finished} <= set(statuses(records))


def test_an_app_that_survives_sigterm_is_still_traced(tmp_path):
    run_app(
        tmp_path,
        """
        signal.signal(signal.SIGTERM, lambda *_: None)
        otelvoice.configure("run")
        turn = otelvoice.start_turn("draining")
        turn.endpoint(silence_ms=300)
        os.kill(os.getpid(), signal.SIGTERM)
        turn.mark("playback_start")
        turn.end()
        """,
    )
    assert statuses(read_lines(tmp_path / "run/turns.jsonl")) == [("draining", "answered")]


def test_after_kill_9_every_file_opens(tmp_path, cli):
    app = start_app(tmp_path, 'otelvoice.configure("run")\nwhile one_turn(): time.sleep(0.002)')
    turns = tmp_path / "run/turns.jsonl"
    wait_until(lambda: turns.exists() and turns.stat().st_size > 50_000)
    app.kill()
    app.communicate()
    assert len(cli.records(tmp_path / "run/spans.jsonl")) >= len(cli.records(turns)) > 10
    assert json.loads((tmp_path / "run/trace.json").read_text())["traceEvents"]


def test_processes_and_later_runs_share_a_folder(tmp_path, cli):
    code = """
        import random
        random.seed(0)  # as apps with models do
        otelvoice.configure("run")
        for n in range(300):
            one_turn(f"{sys.argv[1]}{n}")
    """
    apps = [start_app(tmp_path, code, name) for name in "abc"]
    assert [app.communicate(timeout=120) for app in apps] == [("", "")] * 3
    run_app(tmp_path, code, "d")
    expected = sorted((f"{name}{n}", "answered") for name in "abcd" for n in range(300))
    assert statuses(read_lines(tmp_path / "run/turns.jsonl")) == expected
    assert statuses(cli.records(tmp_path / "run/spans.jsonl")) == expected
    assert len(list(tmp_path.glob("run/trace*.json"))) == 4


@pytest.mark.parametrize("configured_in", ["parent", "child"])
def test_a_forked_worker_writes_its_own_turns_and_not_its_parents(tmp_path, configured_in):
    run_app(
        tmp_path,
        """
        import multiprocessing
        def serve(name):
            if sys.argv[1] == name:
                otelvoice.configure("run")
            one_turn(name)
        serve("parent")
        worker = multiprocessing.get_context("fork").Process(target=serve, args=["child"])
        worker.start()
        worker.join()
        """,
        configured_in,
    )
    expected = sorted({("child", "answered"), (configured_in, "answered")})
    assert statuses(read_lines(tmp_path / "run/turns.jsonl")) == expected


def test_a_full_disk_is_one_warning_and_a_count(tmp_path):
    out, err = run_app(
        tmp_path,
        """
        import json, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))
        otelvoice.configure("run")
        for n in range(400):
            one_turn(n)
        otelvoice.shutdown()
        print(json.dumps(otelvoice.dropped()))
        """,
    )
    dropped, (warning, count) = json.loads(out), err.splitlines()
    lines = read_lines(tmp_path / "run/spans.jsonl")
    kept = sum(len(line["resourceSpans"][0]["scopeSpans"][0]["spans"]) for line in lines)
    assert 0 < kept == 400 * 5 - dropped["spans"]
    assert len(read_lines(tmp_path / "run/turns.jsonl")) == 400 - dropped["records"]
    assert "cannot write" in warning
    assert f"spans: {dropped['spans']:,}" in count


def test_a_stuck_disk_never_blocks_the_app(tmp_path):
    out, _ = run_app(
        tmp_path,
        """
        import fcntl
        from otelvoice._configure import worker
        worker.MAX_QUEUED = 100
        with open("spans.jsonl", "w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            otelvoice.configure(".")
            for n in range(1000):
                one_turn(n)
        print(otelvoice.dropped()["spans"])
        """,
    )
    assert int(out) >= 5000 - 100 - 512


@pytest.mark.parametrize("app_first", [True, False])
def test_the_apps_provider_is_joined_and_never_taken_over(tmp_path, app_first):
    steps = ["trace.set_tracer_provider(provider)", 'otelvoice.configure("run")']
    out, err = run_app(
        tmp_path,
        OWN_PROVIDER
        + "\n".join(steps if app_first else reversed(steps))
        + """
one_turn("both")
otelvoice.shutdown()
one_turn("only the app's")
print(trace.get_tracer_provider() is provider, len(memory.get_finished_spans()))
""",
    )
    assert (out.split(), err) == (["True", "10"], "")
    assert statuses(read_lines(tmp_path / "run/turns.jsonl")) == [("both", "answered")]


def test_configuring_again_doubles_nothing(tmp_path):
    run_app(
        tmp_path,
        """
        for folder in ("a", "a", "b"):
            otelvoice.configure(folder)
            one_turn(folder)
        """,
        OTEL_TRACES_EXPORTER="otelvoice_spans",
    )
    assert [(tmp_path / f / "spans.jsonl").read_text().count('"voice.turn"') for f in "ab"] == [
        2,
        1,
    ]


def test_an_exporter_that_the_app_already_has_is_not_doubled(tmp_path):
    code = """
from otelvoice.exporters import OTLPJsonLinesExporter
provider.add_span_processor(SimpleSpanProcessor(OTLPJsonLinesExporter("run/spans.jsonl")))
trace.set_tracer_provider(provider)
otelvoice.configure("run")
one_turn()
"""
    run_app(tmp_path, OWN_PROVIDER + code)
    assert (tmp_path / "run/spans.jsonl").read_text().count('"voice.turn"') == 1


@pytest.mark.parametrize(
    ("folder", "environment"), [("None", {}), ('"run"', {"OTEL_SDK_DISABLED": "true"})]
)
def test_no_files_without_a_folder_or_with_the_sdk_off(tmp_path, folder, environment):
    code = f'otelvoice.configure({folder}); print(one_turn().record()["status"])'
    assert run_app(tmp_path, code, **environment) == ("answered\n", "")
    assert list(tmp_path.iterdir()) == []


def test_standard_variables(tmp_path):
    out, err = run_app(
        tmp_path,
        'otelvoice.configure(service="ignored"); one_turn()',
        OTEL_TRACES_EXPORTER="console, otelvoice_turns, misspelt",
        OTEL_SERVICE_NAME="shop",
        OTELVOICE_DIR="here",
    )
    assert out.count('"name": "voice.turn"') == 1
    assert read_lines(tmp_path / "here/turns.jsonl")[0]["attributes"] == {"service": "shop"}
    assert "'misspelt' is not installed" in err


def test_the_current_span_in_a_stage_behaves_as_the_sdks(tmp_path):
    code = """
        import json
        from opentelemetry import trace
        otelvoice.configure()
        with otelvoice.turn() as turn, turn.stage("tool", city="Oslo"):
            span, rows = trace.get_current_span(), [1, 2]
            span.set_attribute("rows", rows)
            rows.append(3)
            span.set_attribute("city", "Bergen")
            span.record_exception(json.JSONDecodeError("bad", "", 0))
            assert (span.kind, len(span.events)) == (trace.SpanKind.INTERNAL, 1)
    """
    out, _ = run_app(tmp_path, code, OTEL_TRACES_EXPORTER="console")
    span, _ = json.JSONDecoder().raw_decode(out)
    assert (span["attributes"]["rows"], span["attributes"]["city"]) == ([1, 2], "Bergen")
    assert span["events"][0]["attributes"]["exception.type"] == "json.decoder.JSONDecodeError"


def test_tracing_loads_no_heavy_library(tmp_path):
    code = """
        heavy = {"rich", "jinja2", "numpy", "wrapt", "torch", "requests"}
        print(sorted((heavy | {"opentelemetry", "msgspec"}) & set(sys.modules)))
        otelvoice.configure("run")
        one_turn()
        otelvoice.shutdown()
        print(sorted(heavy & set(sys.modules)))
    """
    assert run_app(tmp_path, code) == ("[]\n[]\n", "")


def test_totals_from_the_export_thread_are_those_of_the_turns_end(tmp_path):
    """With a processor of the app's on the provider, the app's thread works them out."""
    code = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import SpanProcessor
        from otelvoice._tracing import clock, totals
        clock.time_ns = lambda: 18 * 10**17
        otelvoice.configure("run")
        for _ in range(2):
            clock.perf_counter_ns = iter(range(0, 10**9, 10**6)).__next__
            with otelvoice.turn("t", language="en") as turn:
                turn.endpoint(silence_ms=300)
                with turn.stage("llm") as llm:
                    llm.first()
                tts = turn.start_stage("tts")
                tts.first()
            llm.discard(); tts.end(); turn.mark("playback_start")
            trace.get_tracer_provider().add_span_processor(SpanProcessor())
        assert not totals.LATE_TOTALS
    """
    run_app(tmp_path, code)
    lines = read_lines(tmp_path / "run/spans.jsonl")
    spans = [span for line in lines for span in line["resourceSpans"][0]["scopeSpans"][0]["spans"]]
    late, prompt = (
        {each["key"]: each["value"] for each in span["attributes"]}
        for span in spans
        if span["name"] == "voice.turn"
    )
    assert late == prompt
    assert ("voice.llm_ttft_ms" in late, "voice.heard_ms" in late) == (True, False)
