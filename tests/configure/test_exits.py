"""Every way in which a process ends, and what it has written by then."""

import json
import signal
import socket
import subprocess
import sys
import textwrap
import time

import pytest

from support.cli import read_lines
from support.programs import run_app, start_app
from support.signalled import APPS, signal_at_random


def answered(cli, folder):
    """The turns' ids, which both files must agree on."""
    written = {record["id"]: record["status"] for record in read_lines(folder / "turns.jsonl")}
    assert written == {r["id"]: r["status"] for r in cli.records(folder / "spans.jsonl")}
    return {id for id, status in written.items() if status == "answered"}


@pytest.fixture
def silent_collector():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.getsockname()[1]}"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("app", APPS)
def test_a_signal_at_a_random_moment_loses_no_ended_turn(tmp_path, app, number):
    trial = signal_at_random(tmp_path, app, number, seed=0)  # benchmarks/signals.py tries many
    assert (trial.not_in_spans, trial.not_in_records, trial.damaged) == ([], [], [])


@pytest.mark.parametrize("seed", range(3))
def test_after_kill_9_at_a_random_moment_the_files_open(tmp_path, seed):
    assert signal_at_random(tmp_path, "a pool", signal.SIGKILL, seed).damaged == []


@pytest.mark.parametrize(
    ("ending", "name", "code"),
    [
        ("", "SIGTERM", -signal.SIGTERM),
        ("", "SIGINT", 0),
        ("otelvoice.shutdown()", "SIGTERM", -signal.SIGTERM),
        ("otelvoice.shutdown()", "SIGINT", -signal.SIGINT),
        ("signal.signal(signal.SIGTERM, lambda *_: sys.exit())", "SIGTERM", 0),
        ("signal.raise_signal(signal.SIGHUP)", "SIGTERM", -signal.SIGHUP),
        ("os._exit(5)", "SIGTERM", 5),
    ],
)
def test_a_signal_during_the_last_flush(tmp_path, cli, ending, name, code):
    app = start_app(
        tmp_path,
        f"""
        from otelvoice.exporters import OTLPJsonLinesExporter as Exporter
        from otelvoice._configure import worker
        worker._INTERVAL_S, export = 60, Exporter.export
        def interrupted_export(self, spans):
            Exporter.export = export
            os.kill(os.getpid(), signal.{name})
            time.sleep(0.2)
            return export(self, spans)
        Exporter.export = interrupted_export
        signal.signal(signal.SIGINT, signal.default_int_handler)
        otelvoice.configure("run")
        for n in range(200):
            one_turn(n)
        {ending}
        """,
    )
    app.communicate(timeout=60)
    assert (app.returncode, len(answered(cli, tmp_path / "run"))) == (code, 200)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pools_executors_and_a_workers_own_threads(tmp_path, cli, method):
    code = f"""
        import concurrent.futures, multiprocessing, threading, time, otelvoice
        otelvoice.configure("run")
        def work(name, delay_s=0):
            time.sleep(delay_s)
            for n in range(50):
                with otelvoice.turn(f"{{name}}{{n}}") as turn:
                    turn.endpoint(silence_ms=300)
                    turn.mark("playback_start")
        def in_a_thread():
            threading.Thread(target=work, args=["thread", 0.2]).start()
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            work("parent")
            with context.Pool(2) as pool:
                pool.map(work, "abcd")
            with concurrent.futures.ProcessPoolExecutor(2, context) as pool:
                list(pool.map(work, "efgh"))
            context.Process(target=in_a_thread).start()
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(code))
    subprocess.run([sys.executable, "app.py"], cwd=tmp_path, check=True, timeout=120)
    assert len(answered(cli, tmp_path / "run")) == 10 * 50


def test_a_pool_that_is_ended_before_its_workers_have_started(tmp_path):
    code = """
        import multiprocessing
        otelvoice.configure("run")
        for _ in range(20):
            multiprocessing.get_context("fork").Pool(4).terminate()
    """
    assert run_app(tmp_path, code) == ("", "")


def test_a_plain_fork_and_an_exit_handler_that_runs_after_ours(tmp_path, cli):
    code = """
        import atexit
        atexit.register(one_turn, "late")
        otelvoice.configure("run")
        if not os.fork():
            one_turn("child")
            os._exit(3)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_app(tmp_path, code)[0] == "3\n"
    assert answered(cli, tmp_path / "run") == {"child", "late"}


def test_a_signal_that_interrupts_tracing_waits_for_it(tmp_path, cli):
    app = start_app(
        tmp_path,
        """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import SpanProcessor
        class Interrupt(SpanProcessor):
            def on_end(self, span):
                if span.name == "voice.turn":
                    signal.raise_signal(signal.SIGTERM)
        from opentelemetry.sdk.trace import TracerProvider
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(Interrupt())
        otelvoice.configure("run")
        one_turn("interrupted")
        time.sleep(60)
        """,
    )
    assert app.wait(50) == -signal.SIGTERM
    assert answered(cli, tmp_path / "run") == {"interrupted"}


def test_a_span_whose_lock_is_held_costs_no_other(tmp_path, cli):
    code = """
        otelvoice.configure("run")
        turns = [otelvoice.start_turn(name) for name in ("first", "held", "last")]
        for turn in turns:
            turn.endpoint(silence_ms=300)
            turn.mark("playback_start")
        with turns[1]._state.lock:
            os._exit(0)
    """
    run_app(tmp_path, code)
    assert answered(cli, tmp_path / "run") == {"first", "last"}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("owner", ["signal.signal", "loop.add_signal_handler"])
def test_sigterm_holds_up_no_call_of_a_draining_app(tmp_path, silent_collector, owner, order):
    """The collector never answers and the disk is stuck, so any wait for them would take 3 s."""
    steps = [f"{owner}(signal.SIGTERM, lambda *_: seen.append(1))", 'otelvoice.configure(".")']
    app = start_app(
        tmp_path,
        f"""
        import asyncio, fcntl
        fcntl.flock(held := open("spans.jsonl", "w"), fcntl.LOCK_EX)
        async def main():
            loop, seen = asyncio.get_running_loop(), []
            {steps[order[0]]}; {steps[order[1]]}
            one_turn()
            began = time.monotonic()
            os.kill(os.getpid(), signal.SIGTERM)
            while not seen:
                await asyncio.sleep(0.01)
            print(time.monotonic() - began, flush=True)
        asyncio.run(main())
        """,
        **silent_collector,
    )
    try:
        assert float(app.stdout.readline()) < 2
    finally:
        app.kill()
        app.communicate()


@pytest.mark.realtime
@pytest.mark.parametrize("ending", ["", "signal.raise_signal(signal.SIGTERM)"])
def test_all_that_goes_to_a_silent_collector_shares_one_wait(tmp_path, silent_collector, ending):
    code = f'otelvoice.configure("."); one_turn(); print(flush=True); {ending}'
    app = start_app(tmp_path, code, OTEL_METRICS_EXPORTER="otlp", **silent_collector)
    app.stdout.readline()
    began = time.monotonic()
    _, err = app.communicate(timeout=60)
    assert 2.5 < time.monotonic() - began < 5.5
    assert "spans not sent to otlp_proto_http: 5, exports of metrics that did not finish: 1" in err


def test_a_slow_collector_is_waited_for_while_it_takes_spans(tmp_path):
    code = """
        import json
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter
        from otelvoice._configure import export, worker
        export.COLLECTOR_TIMEOUT_S, worker._BATCH, worker._INTERVAL_S = 1, 1, 60
        ConsoleSpanExporter.export = lambda *_: time.sleep(0.1)
        otelvoice.configure()
        for n in range(3):
            one_turn(n)
        otelvoice.shutdown()
        print(json.dumps(otelvoice.dropped()))
    """
    assert json.loads(run_app(tmp_path, code, OTEL_TRACES_EXPORTER="console")[0]) == {}
