"""`otelvoice call`, in real time, against mocks with known delays and the real frameworks.

All the calls are placed at once, and each test then looks at one. The bounds allow for a machine
that stalls: benchmarks/caller.py measures the real errors.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
from openai.types.realtime import RealtimeClientEvent
from pydantic import TypeAdapter

from otelvoice._caller import notes
from otelvoice._caller.transports import PROTOCOLS

from support.cli import read_lines
from support.programs import free_port, require, running, wait_until

pytestmark = pytest.mark.realtime

HERE = Path(__file__).parent
MOCK = [sys.executable, HERE / "mock_agent.py"]
BOUND_MS, STALL_MS, TOKEN = 100, 400, "s3cr3t-t0ken"
QUICK = ["--pause", "0.8", "--greeting", "1"]
MANNER = "delay=700&lead=150&chunk=37&reply=2500&greeting=300"
GREETS_AND_ANSWERS = ["unprompted", "answered"]
BARGE_IN = "step = [{say = 'hours'}, {say = 'tomorrow', barge_in_ms = 300}]"
PIPECAT_PATHS = dict.fromkeys(("twilio", "telnyx", "plivo"), "ws") | {
    "pipecat": "ws-client",
    "pcm": "pcm",
    "webrtc": "",
}


@dataclass
class Outcome:
    code: int
    out: str
    err: str
    folder: Path

    @property
    def records(self):
        return read_lines(self.folder / "turns.jsonl")

    @property
    def stalled(self):
        summary = self.folder / "caller.json"
        return summary.exists() and json.loads(summary.read_text())["late_max_ms"] > STALL_MS

    @property
    def answered(self):
        return [record for record in self.records if record["status"] == "answered"]

    @property
    def statuses(self):
        return [record["status"] for record in self.records]


def place(folder, runs, stalled=lambda outcome: outcome.stalled, **environment):
    """A call during which the machine stalled badly is placed once more, in a smaller crowd."""

    def finish(name):
        shutil.rmtree(folder / name, ignore_errors=True)
        command = [sys.executable, "-m", "otelvoice", "call", "--out", name, *map(str, runs[name])]
        options = {"cwd": folder, "env": os.environ | environment, "text": True}
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
        )
        if name == "ctrl-c":
            wait_until(lambda: max(map(seconds_in, (folder / name).rglob("*.wav")), default=0) > 3)
            process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=240)
        return Outcome(process.returncode, out, err, folder / name)

    outcomes, names = {}, list(runs)
    for at_once in (len(runs), 2):
        with ThreadPoolExecutor(at_once) as pool:
            outcomes |= dict(zip(names, pool.map(finish, names), strict=True))
        names = [name for name in names if stalled(outcomes[name])]
    return outcomes


def seconds_in(recording):
    return recording.stat().st_size / 64_000


def url(protocol, port, path):
    return f"{'http' if protocol == 'webrtc' else 'ws'}://127.0.0.1:{port}/{path}"


@pytest.fixture(scope="module")
def mocks(tmp_path_factory):
    require(find_spec("pipecat") and find_spec("livekit"), "pipecat or livekit")
    folder, port = tmp_path_factory.mktemp("mocks"), free_port()
    (folder / "barge.toml").write_text(BARGE_IN)
    runs = {}
    for protocol in PROTOCOLS:
        options = ["--protocol", protocol, "--script", "barge.toml", "--pause", "0.8"]
        options += ["--param", "voice=v-{call_id}"]
        if protocol in ("webrtc", "livekit"):
            own = free_port()
            runs[protocol] = [f"127.0.0.1:{own}", *options, "--", *MOCK, own, protocol, MANNER]
        else:
            runs[protocol] = [url(protocol, port, f"{protocol}?{MANNER}"), *options]
    twilio, twice, own = (
        url("twilio", port, "twilio?"),
        ["--say", "hours", "--say", "rent"],
        free_port(),
    )
    runs |= {
        "silent": [
            twilio + "answers=0",
            "--timeout",
            1,
            "--budget",
            "sub-second",
            "--json",
            *QUICK,
        ],
        "hang-up": [twilio + "hangs_up=2", *twice, *QUICK],
        "ctrl-c": [twilio, "--calls", 50, "--budget", "sub-second", *QUICK],
        "load": [twilio, "--say", "hours", "--concurrency", "1,3", "--json", *QUICK],
        "joined": [
            *(url("twilio", own, f"twilio?delay=900&unseen=250&token={TOKEN}"), *twice, *QUICK),
            *("--concurrency", 3, "--budget", "call-centre", "--json", "--", *MOCK, own),
        ],
    }
    log = {"MOCK_LOG": str(folder / "log.jsonl")}
    with running([*MOCK, port], port, env=os.environ | log):
        outcomes = place(folder, runs, OTELVOICE_CALL_TOKEN=TOKEN, **log)
    return outcomes, read_lines(folder / "log.jsonl")


def is_near(record, field, truth):
    """Or the record owns up that it may not be."""
    return abs(record[field] - truth) < BOUND_MS or notes.SLIPPED in record["notes"]


def log_of(mocks, protocol):
    outcomes, log = mocks
    call_id = outcomes[protocol].records[0]["conversation_id"]
    return next(e for e in log if e.get("headers", {}).get("x-otelvoice-call-id") == call_id)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_greeting_a_barge_in_and_two_waits(mocks, protocol):
    outcome = mocks[0][protocol]
    assert (outcome.code, outcome.statuses) == (0, ["unprompted", "answered", "answered"]), (
        outcome.err
    )
    greeting, first, second = outcome.records
    assert (first["attributes"]["clip"], second["id"]) == ("hours", "tomorrow")
    assert greeting["greeting_ms"] > 100
    # A stall of the mock's makes a wait longer, and never shorter.
    assert min(first["heard_ms"], second["heard_ms"]) > 700 - 25
    assert is_near(first, "heard_ms", 700) or is_near(second, "heard_ms", 700)
    assert 0 < first["barge_in_ms"] < 1_400  # the tone had 2.2 s to go


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_recording_has_each_sound_where_the_record_says(mocks, protocol):
    outcome = mocks[0][protocol]
    (path,) = (outcome.folder / "recordings").glob("*.wav")
    about, (audio, rate) = json.loads(path.with_suffix(".json").read_text()), soundfile.read(path)
    last = outcome.records[-1]
    assert about["conversation_id"] == last["conversation_id"]
    caller, agent = (np.flatnonzero(np.abs(side) > 0.02) * 1000 / rate for side in audio.T)
    speech_end = last["speech_end_unix_ms"] - about["start_unix_ms"]
    assert caller[-1] == pytest.approx(speech_end, abs=5)
    assert agent[agent > speech_end][0] == pytest.approx(speech_end + last["heard_ms"], abs=10)


@pytest.mark.parametrize(
    ("protocol", "events", "parameters"),
    [
        (
            "twilio",
            ["connected", "start", "media", "mark", "stop"],
            '"customParameters": {"voice": "v-',
        ),
        (
            "telnyx",
            ["connected", "start", "media", "mark", "stop"],
            '"custom_parameters": {"voice": "v-',
        ),
        ("plivo", ["start", "media", "playedStream", "clearedAudio"], '"extra_headers": "voice=v-'),
    ],
)
def test_a_phone_providers_events_and_marks(mocks, protocol, events, parameters):
    log = log_of(mocks, protocol)
    assert [event["event"] for event in log["events"]] == events
    assert parameters + log["id"] in json.dumps(log["events"])
    assert log["headers"]["authorization"] == f"Bearer {TOKEN}"
    # The greeting and the last reply play for 2,650 ms. `clear` returns a mark, but no checkpoint.
    assert [ms > 2_650 - STALL_MS for ms in log["marks"]] == [
        True,
        *[False] * (protocol != "plivo"),
        True,
    ]


def test_realtime_events_are_valid_by_openais_own_types(mocks):
    events = map(
        TypeAdapter(RealtimeClientEvent).validate_python, log_of(mocks, "realtime")["events"]
    )
    update, _, truncate = events
    assert (update.type, truncate.item_id) == ("session.update", "item_1")
    assert 450 <= truncate.audio_end_ms < 1_900


def test_an_agent_that_never_answers_fails_the_budget(mocks):
    outcome = mocks[0]["silent"]
    assert (outcome.code, json.loads(outcome.out)["turns"]["no_reply"]) == (1, 3)
    assert "placing no more calls" in outcome.err


def test_a_hang_up_keeps_the_turns_so_far(mocks):
    outcome = mocks[0]["hang-up"]
    assert (outcome.code, outcome.statuses) == (0, ["answered", "no_reply"])
    assert notes.HUNG_UP in outcome.records[-1]["notes"]


def test_ctrl_c_keeps_the_turns_so_far_and_gives_no_verdict(mocks):
    outcome = mocks[0]["ctrl-c"]
    assert (outcome.code, set(outcome.statuses)) == (130, {"answered"})
    assert ("Callers wait" in outcome.out, "budget." in outcome.out) == (True, False)


def test_several_levels_give_the_views_of_load(mocks, cli):
    outcome = mocks[0]["load"]
    test = json.loads(outcome.out)
    assert test == json.loads((outcome.folder / "load.json").read_text())
    assert [(level["streams"], level["turns"]) for level in test["levels"]] == [(1, 1), (3, 3)]
    assert (outcome.folder / "load.svg").read_text().count("Wait to the first sound") == 1
    assert len(cli.report(outcome.folder, "--by", "streams")["groups"]) == 2


def test_concurrent_calls_are_joined_to_their_spans(mocks, cli):
    outcome = mocks[0]["joined"]
    assert (outcome.statuses, outcome.code in (0, 1)) == (["answered"] * 6, True), outcome.err
    inside = {record["span_id"]: record for record in cli.records(outcome.folder / "agent")}
    for record in outcome.records:
        assert inside[record["span_id"]]["conversation_id"] == record["conversation_id"]
        assert sum(record["path"].values()) == pytest.approx(record["heard_ms"])
    assert np.median([r["path"]["transport"] for r in outcome.records]) == pytest.approx(
        250, abs=BOUND_MS
    )
    again = cli("report", outcome.folder, "--budget", "call-centre", "--json")
    assert (json.loads(again.out), again.err) == (json.loads(outcome.out), "")
    assert cli("check", outcome.folder, "--budget", "call-centre").code == outcome.code


def test_no_token_is_in_the_output(mocks):
    outcome = mocks[0]["joined"]
    assert "Bearer" not in (log := (outcome.folder / "agent.log").read_text())
    assert "[hidden]" in log
    files = [path for path in outcome.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if TOKEN.encode() in path.read_bytes()]
    assert TOKEN not in outcome.out + outcome.err


@pytest.fixture(scope="module")
def frameworks(tmp_path_factory):
    require(find_spec("pipecat") and find_spec("livekit"), "pipecat or livekit")
    folder, port = tmp_path_factory.mktemp("frameworks"), free_port()
    asks = [
        "--say",
        "hours",
        "--greeting",
        20,
        "--timeout",
        20,
        "--pause",
        1,
        "--start-timeout",
        180,
    ]
    console = ["-m", "livekit.agents", "console", HERE / "livekit_agent.py"]
    runs = {"livekit": [f"tcp://127.0.0.1:{free_port()}", *asks, "--", sys.executable, *console]}
    for protocol, path in PIPECAT_PATHS.items():
        runs[protocol] = [url(protocol, port, path), "--protocol", protocol, *asks]
        runs[protocol] += ["--trace", "spans"] * (path == "ws")
    bot = [
        "-m",
        "otelvoice",
        "run",
        "--out",
        "spans",
        "--",
        sys.executable,
        HERE / "pipecat_bot.py",
    ]
    with running([sys.executable, *bot, port], port, cwd=folder) as process:
        try:
            # A starved bot loses audio, and the caller need not have been late for that.
            return place(
                folder, runs, lambda outcome: outcome.code or outcome.statuses != GREETS_AND_ANSWERS
            )
        finally:
            process.terminate()
            process.wait()


@pytest.mark.parametrize("protocol", [*PIPECAT_PATHS, "livekit"])
def test_a_real_framework_greets_and_answers(frameworks, protocol):
    outcome = frameworks[protocol]
    assert (outcome.code, outcome.statuses) == (0, GREETS_AND_ANSWERS), outcome.err
    (turn,) = outcome.answered
    assert turn["heard_ms"] > 750  # what its VAD, STT, LLM and TTS take
    assert turn["at"]["playback_stop"] - turn["heard_ms"] > 1_000
    if PIPECAT_PATHS.get(protocol, "ws") == "ws":
        assert turn["llm_ttft_ms"] >= 299
        assert sum(turn["path"].values()) == pytest.approx(turn["heard_ms"])
        assert "transport" in turn["path"]
