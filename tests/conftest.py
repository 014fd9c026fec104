import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import settings
from opentelemetry import trace
from playwright.sync_api import sync_playwright

from otelvoice._support import losses
from otelvoice._support.settings import settings as otelvoice_settings
from otelvoice._tracing import clock as clock_module
from otelvoice._tracing import open_spans

from support.app import App, FakeClock
from support.cli import Cli
from support.programs import ROOT, chromium

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no process is left running one alone at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OTEL_", "OTELVOICE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(otelvoice_settings, "raise_faults", True)
    losses._dropped.clear()
    losses._warned.clear()
    yield
    open_spans.OPEN.clear()


@pytest.fixture
def real_time_app(monkeypatch):
    app = App()
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", app.provider)
    return app


@pytest.fixture
def clock(monkeypatch):
    clock = FakeClock()
    monkeypatch.setattr(clock_module, "perf_counter_ns", lambda: clock.monotonic)
    monkeypatch.setattr(clock_module, "time_ns", lambda: clock.wall)
    return clock


@pytest.fixture
def app(real_time_app, clock):
    """A tracer provider that keeps its spans, on a clock that moves only when told to."""
    return real_time_app


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    leftovers = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "demo", "demo-production", "run", "node_modules"
    )
    shutil.copytree(ROOT, folder / "source", ignore=leftovers)
    command = [sys.executable, "-m", "build", "--outdir", folder, folder / "source"]
    subprocess.run(command, check=True, capture_output=True, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def unpacked_wheel(tmp_path_factory, wheel):
    folder = tmp_path_factory.mktemp("unpacked")
    shutil.unpack_archive(wheel, folder, "zip")
    return folder


@pytest.fixture
def visit():
    """Opens a page, which must log no error and ask for nothing but itself or its server."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())

        def open_page(path, **options):
            url = path if isinstance(path, str) else path.as_uri()
            own = (url if url != path else "/".join(url.split("/")[:3]) + "/", "data:", "blob:")
            page = browser.new_context(offline=url != path, **options).new_page()
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: faults.append(message.text))
            page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
            page.goto(url)
            return page

        yield open_page
    assert faults == []
