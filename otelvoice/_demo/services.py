"""The programs around the agent in the production demo: otelvoice serve, Rotel and Prometheus."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra

_STARTUP_S, _SHUTDOWN_S = 60, 8
_HOST = "127.0.0.1"


@dataclass(frozen=True)
class Services:
    dashboard: str
    collector: str
    prometheus: str
    collector_process: "subprocess.Popen[bytes]"


def find_programs() -> tuple[str, str]:
    """The paths of Rotel and of Prometheus."""
    with needs_extra("production"):
        for module in ("rotel", "uvicorn", "starlette", "prometheus_client"):
            if find_spec(module) is None:
                raise ModuleNotFoundError(name=module)
    prometheus = shutil.which("prometheus")
    if prometheus is None:
        raise UserError("prometheus is not on PATH: install it with apt, brew or conda")
    return str(files("rotel") / "rotel-agent"), prometheus


@contextmanager
def running_services(out: Path, budget: Path) -> Iterator[Services]:
    rotel, prometheus = find_programs()
    server, collector, grpc, monitor = _free_addresses(4)
    (out / "alerts.yml").write_bytes(
        (files("otelvoice._server") / "deploy/alerts.yml").read_bytes()
    )
    configuration = {  # written as JSON, which is valid YAML
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["alerts.yml"],
        "scrape_configs": [{"job_name": "otelvoice", "static_configs": [{"targets": [server]}]}],
    }
    (out / "prometheus.yml").write_text(json.dumps(configuration, indent=2))
    serve = [sys.executable, "-m", "otelvoice", "serve", f"--port={server.partition(':')[2]}"]
    commands = {
        "server": (server, [*serve, f"--data={out / 'data'}", f"--budget={budget}"]),
        "collector": (
            collector,
            [
                *(rotel, "start", f"--otlp-http-endpoint={collector}"),
                *(f"--otlp-grpc-endpoint={grpc}", f"--otlp-exporter-endpoint=http://{server}"),
                "--otlp-exporter-protocol=http",
            ],
        ),
        "prometheus": (
            monitor,
            [
                *(prometheus, f"--config.file={out / 'prometheus.yml'}"),
                *(f"--storage.tsdb.path={out / '.prometheus'}", f"--web.listen-address={monitor}"),
            ],
        ),
    }
    with ExitStack() as stack:
        started = {
            name: stack.enter_context(_running(command, address, out / f"{name}.log"))
            for name, (address, command) in commands.items()
        }
        yield Services(
            f"http://{server}", f"http://{collector}", f"http://{monitor}", started["collector"]
        )


@contextmanager
def _running(
    command: Sequence[str], address: str, log: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    environment = {k: v for k, v in os.environ.items() if k != "OTELVOICE_TOKEN"}
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    try:
        deadline = time.monotonic() + _STARTUP_S
        while not _is_listening(address):
            if process.poll() is not None or time.monotonic() > deadline:
                raise UserError(f"the {log.stem} did not start: see {log}")
            time.sleep(0.1)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(_SHUTDOWN_S)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            process.kill()


def _free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server((_HOST, 0))) for _ in range(count)]
        return [f"{_HOST}:{probe.getsockname()[1]}" for probe in probes]


def _is_listening(address: str) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, int(address.partition(":")[2]))) == 0
