import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import ROOT


def files_in(folder, pattern="*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {path.relative_to(folder) for path in files if "__pycache__" not in path.parts}


def test_the_wheel_holds_every_file_under_one_name(unpacked_wheel):
    expected = files_in(ROOT / "otelvoice")
    expected |= {
        Path(name, file) for name in ("exporters", "analysis") for file in files_in(ROOT / name)
    }
    assert files_in(unpacked_wheel / "otelvoice") == expected
    assert [p.name for p in unpacked_wheel.iterdir() if p.suffix != ".dist-info"] == ["otelvoice"]


@pytest.fixture(scope="module")
def core(tmp_path_factory, wheel):
    """Runs a program of a new environment with no extras, and a newer SDK than LiveKit allows."""
    folder = tmp_path_factory.mktemp("core")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)

    def run(program, *arguments, cwd=folder):
        command = [folder / "venv/bin" / program, *arguments]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True)

    installed = run("pip", "install", wheel, "opentelemetry-sdk==1.46.*")
    assert installed.returncode == 0, installed.stderr
    return run


def test_without_extras_it_traces_and_analyses(core):
    assert "torch" not in core("pip", "list").stdout
    assert core("python", ROOT / "examples/small_app.py").returncode == 0
    assert json.loads(core("otelvoice", "report", "run", "--json").stdout)["turns"]["answered"] == 5


def test_importing_it_loads_nothing_heavy_even_from_the_root_of_a_clone(core):
    code = "import otelvoice, sys; print({'numpy', 'requests', 'torch'} & set(sys.modules))"
    assert core("python", "-c", code, cwd=ROOT).stdout == "set()\n"


def test_a_recording_names_the_extra_that_it_needs(core, tmp_path):
    (tmp_path / "call.wav").write_bytes(b"RIFF\0\0\0\0WAVEfmt ")
    for command in ("audio", "report", "endpoint"):
        result = core("otelvoice", command, tmp_path / "call.wav")
        assert (result.returncode, "otelvoice[audio] @" in result.stderr) == (2, True)


def test_only_an_extra_that_brings_torch_gives_advice_on_torch(core):
    for arguments, brings_torch in (
        (["report", "clickhouse://127.0.0.1:1/otel"], False),
        (["serve", "--data", "data"], False),
        (["demo", "--out", "demo"], sys.platform == "linux"),
    ):
        message = core("otelvoice", *arguments).stderr
        assert ("pip install" in message, "CPU build" in message) == (True, brings_torch)


def test_a_missing_extra_is_installed_from_where_this_copy_came(core, wheel):
    result = core("otelvoice", "demo", "--out", "demo")
    assert result.returncode == 2
    command = shlex.split(result.stderr.partition("Run: ")[2])
    assert command[-2:] == ["install", f"otelvoice[demo] @ {wheel.as_uri()}"]
