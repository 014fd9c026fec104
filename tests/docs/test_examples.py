"""Runs the examples in the README and the docs.

A page's `python` blocks run as one program, and its `sh` and `console` blocks command by command.
The output in a `console` block must match, where `...` stands for any text; with UPDATE_DOCS=1 it
is rewritten. To leave a block out, put `<!-- not run: REASON -->` above it.
"""

import doctest
import json
import os
import random
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import soundfile

import otelvoice

from support import interface
from support.app import work
from support.calls import Call
from support.docs import blocks, name_of, pages_with
from support.own_spans import span
from support.programs import ROOT
from support.server import varied_calls
from support.stored import unzipped

tomllib = pytest.importorskip("tomllib")

# Commands that are not run, and why. The flags of otelvoice's own are still checked.
NOT_RUN = {
    r"^pip install": "test_packaging.py installs the wheel",
    r"^scripts/|^otelvoice demo|demo/queries": "tests/demo runs the demo, which takes minutes",
    r"^otelvoice serve|your_app\.py": "it runs until it is stopped; tests/server runs it",
    r"^otelvoice call": "it needs an agent, and takes real time; tests/caller runs it",
    r"^otelvoice load": "it takes two minutes and needs a model server; tests/load runs it",
    r"clickhouse://|^export CLICKHOUSE": "it needs a database; test_clickhouse.py has one",
    r"examples/(pipecat|livekit|phone_agent)|^(sleep|kill) ": "the live tests make these calls",
}
# The app's times differ in each run, so the commands that follow it are given a stored run.
STORED_RUNS = {"python examples/small_app.py": "small-app/spans.jsonl.gz"}
NEEDS_AUDIO = re.compile(r"\.wav|calls/|microphone")
HAS_VERDICT = ("otelvoice check", "otelvoice compare")  # which may exit with 1 or 3

RUN_PYTHON = """
import ast, asyncio, runpy, sys
names = runpy.run_path(sys.argv[1])["NAMES"]
code = compile(sys.stdin.read(), "docs", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if coroutine := eval(code, names):
    asyncio.run(coroutine)
"""


@cache
def recording():
    return Call().talk(4, seed=5)


@pytest.fixture
def folder(tmp_path, app, clock):
    """Holds every file that the docs name as if the reader had it."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "tests/data", tmp_path / "tests/data")
    for name in ("budget.toml", "map.toml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    (tmp_path / "bot.py").write_text("import otelvoice\notelvoice.start_turn().end()")
    (tmp_path / "traces").mkdir()
    (tmp_path / "traces/spans.jsonl").write_bytes(unzipped("pipecat-seed1/spans.jsonl.gz"))
    turn = span("handle_turn", 0, 900, silence_ms=500)  # as examples/map.toml describes it
    span("speak", 400, 900, turn, [("first_byte", 600)])
    app.save(tmp_path / "traces/own.jsonl")
    for name, slower_ms in (("before", 200), ("after", 0), ("run", 0)):
        app.clear()
        varied_calls(clock, random.Random(name), 6, slow_ms=slower_ms)
        app.save(tmp_path / name / "spans.jsonl")
    return tmp_path


def add_recordings(folder, app, clock):
    """A call, with its spans in `run`, and a question with its reference."""
    call, start = recording(), clock.wall
    (folder / "calls").mkdir()
    shutil.copy(call.save(folder / "call.wav", 8_000), folder / "calls")
    audio, rate = soundfile.read(folder / "call.wav")
    for channel, name in enumerate(("caller.wav", "agent.wav")):
        soundfile.write(folder / name, audio[:, channel], rate)
    (folder / "queries").mkdir()
    speech_end = call.waits[0][0]
    soundfile.write(folder / "queries/q1.wav", audio[: round((speech_end + 1) * rate), 0], rate)
    (folder / "refs.tsv").write_text(f"q1\tA question\t1\t{speech_end}\n")
    app.clear()
    for end, reply in call.waits:
        clock.sleep((start - clock.wall) / 1e6 + 1000 * end + 300)
        with otelvoice.turn(conversation="call") as turn:
            turn.endpoint(silence_ms=200)
            work(turn, clock, "tts", 1000 * (reply - end) - 450)
            turn.mark("playback_start")
    app.save(folder / "run/call.jsonl")


def run(folder, *command, **options):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "COLUMNS": "80",
        "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
    }
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300, **options
    )


def commands_in(block):
    """Each with the output shown for it, if any."""
    text = block.text.replace("\\\n", "")
    if block.language == "console":
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    return [(line, None) for line in text.splitlines() if line.partition("#")[0].strip()]


@cache
def known_flags(subcommand):
    flags = set(interface.flags(subcommand)["takes_value"])
    assert flags, f"there is no command {subcommand}"
    return flags


def marked(pages):
    """Pages that use recordings need the speech models."""
    return [
        pytest.param(page, marks=[pytest.mark.models] * uses_audio(page), id=name_of(page))
        for page in pages
    ]


def uses_audio(page):
    texts = (block.text for block in blocks(page, "sh", "console", "python"))
    return any(NEEDS_AUDIO.search(text) for text in texts)


@pytest.mark.parametrize("page", marked(pages_with("python")))
def test_python_blocks(page, folder, app, clock):
    if uses_audio(page):
        add_recordings(folder, app, clock)
    code = "\n".join(block.text for block in blocks(page, "python") if not block.not_run)
    placeholders = Path(__file__).with_name("placeholders.py")
    result = run(folder, sys.executable, "-c", RUN_PYTHON, placeholders, input=code)
    assert result.returncode == 0, result.stderr
    assert "was not recorded" not in result.stderr


@pytest.mark.parametrize("page", marked(pages_with("sh", "console")))
def test_commands(page, folder, app, clock):
    for block in blocks(page, "sh", "console"):
        for command, shown in commands_in(block):
            if own := re.match(r"(?:otelvoice |scripts/(?=demo))(\w+)(.*?)( -- | #|$)", command):
                assert set(re.findall(r"[ [](--[\w-]+)", own[2])) <= known_flags(own[1]), command
            if block.not_run or any(re.search(pattern, command) for pattern in NOT_RUN):
                continue
            if NEEDS_AUDIO.search(command) and not (folder / "call.wav").exists():
                add_recordings(folder, app, clock)
            result = run(folder, "bash", "-c", re.sub(r" \[--.*?\]", "", command))  # optional flags
            allowed = (0, 1, 3) if command.startswith(HAS_VERDICT) else (0,)
            assert result.returncode in allowed, f"{command}\n{result.stderr}"
            assert "Traceback" not in result.stderr, command
            if shown is not None:
                compare(page, command, shown, result.stdout)
            if stored := STORED_RUNS.get(command):
                shutil.rmtree(folder / "run")
                (folder / "run").mkdir()
                (folder / "run/spans.jsonl").write_bytes(unzipped(stored))


def compare(page, command, shown, printed):
    if doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS):
        return
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(page.read_text().replace(f"{command}\n{shown}", f"{command}\n{printed}"))
    else:
        assert printed == shown, f"{command} prints something else now: run with UPDATE_DOCS=1"


@pytest.mark.parametrize("page", pages_with("toml", "json"), ids=name_of)
def test_data_blocks_are_valid(page):
    for block in blocks(page, "toml", "json"):
        parse = tomllib.loads if block.language == "toml" else json.loads
        assert block.not_run or parse(block.text)
