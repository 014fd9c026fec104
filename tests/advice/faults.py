"""Faults to plant in the two bots, the cure that each piece of advice stands for, and a phone."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from advice.knobs import Knobs

from support.programs import ROOT, free_port

HERE = Path(__file__).parent
QUESTIONS = ROOT / "otelvoice/_caller/utterances"


@dataclass(frozen=True)
class Fault:
    name: str
    knobs: dict
    setting: str | None  # the advice that should come first
    cut: str | None = None  # the same cure, as `whatif --cut` takes it
    frameworks: tuple = field(default=("pipecat", "livekit"))


PIPECAT, LIVEKIT = ("pipecat",), ("livekit",)
LONG_SENTENCE = {"short_first_sentence": False}
FAULTS = [
    Fault("none", {}, None),
    Fault("long VAD silence", {"vad_silence_s": 0.8}, "stop_secs", "endpoint=600", PIPECAT),
    Fault(
        "long VAD silence", {"vad_silence_s": 1.0}, "min_silence_duration", "endpoint=750", LIVEKIT
    ),
    Fault("long turn timer", {"turn_delay_s": 1.0}, "user_speech_timeout", "endpoint=700", PIPECAT),
    Fault("long turn timer", {"turn_delay_s": 1.3}, "min_delay", "endpoint=800", LIVEKIT),
    Fault("STT timeout", {"stt_timeout_s": 1.1}, "ttfs_p99_latency", "endpoint=600", PIPECAT),
    Fault(
        "no preemption", {"preemptive": False, "stt": 20}, "preemptive_generation", None, LIVEKIT
    ),
    Fault("slow STT", {"stt": 800}, "stt_streams", "asr_final=500"),
    Fault("slow retrieval", {"retrieval": 500}, "retrieval", "retrieve=450"),
    Fault("blocked event loop", {"blocking": 700}, "event_loop"),
    Fault("slow LLM", {"llm": 900}, "llm_model", "llm=500"),
    Fault("LLM retries", {"failure": 800}, "retries"),
    Fault("cold first turn", {"cold": 1000}, "warm_up"),
    Fault("growing prompt", {"growth": 200}, "prompt_length"),
    Fault("slow tool", {"tool": 900}, "tool", "tool=700"),
    Fault(
        "long first sentence", LONG_SENTENCE, "text_aggregation_mode", "text_buffer=450", PIPECAT
    ),
    Fault("long first sentence", LONG_SENTENCE, "first_sentence", "text_buffer=420", LIVEKIT),
    Fault(
        "sentences to a socket",
        LONG_SENTENCE | {"tts_socket": True},
        *("text_aggregation_mode", "text_buffer=450", PIPECAT),
    ),
    Fault("slow TTS", {"tts": 600}, "tts_model", "tts=425"),
    Fault("large audio chunks", {"tts_speed": 1.25}, "chunk_size", "tts=240", PIPECAT),
    Fault("leading silence", {"leading_silence": 400}, "leading_silence", "leading_silence=400"),
]

# What a user would do on reading each piece of advice. For these, it gives the new value.
_KNOB_OF_SETTING = {
    "stop_secs": "vad_silence_s",
    "min_silence_duration": "vad_silence_s",
    "user_speech_timeout": "turn_delay_s",
    "min_delay": "turn_delay_s",
    "ttfs_p99_latency": "stt_timeout_s",
    "chunk_size": "chunk_s",
}
_CURES = {
    "preemptive_generation": {"preemptive": True},
    "stt_streams": {"stt": 300},
    "retrieval": {"retrieval": 50},
    "event_loop": {"blocking": 0},
    "llm_model": {"llm": 400},
    "retries": {"failure": 0},
    "warm_up": {"warms_up": True},
    "prompt_length": {"trims_history": True},
    "tool": {"tool": 200},
    "text_aggregation_mode": {"short_first_sentence": True},
    "first_sentence": {"short_first_sentence": True},
    "tts_model": {"tts": 175},
    "leading_silence": {"trims_silence": True},
}


def cured(knobs, advice):
    if knob := _KNOB_OF_SETTING.get(advice["setting"]):
        return replace(knobs, **{knob: float(re.search(r"\. At ([\d.]+)", advice["text"])[1])})
    if "With TOKEN" in advice["text"]:
        return replace(knobs, by_token=True)
    return replace(knobs, **_CURES.get(advice["setting"], {}))


@contextmanager
def providers():
    port = free_port()
    with subprocess.Popen([sys.executable, HERE / "providers.py", str(port)]) as process:
        try:
            yield port
        finally:
            process.terminate()


def phone(framework, knobs: Knobs, providers_port, out, *flags, rounds=2):
    """Starts the bot under `otelvoice call`, and gives the folder of its turns."""
    port = free_port()
    if framework == "pipecat":
        url, bot = f"ws://127.0.0.1:{port}/ws", [HERE / "pipecat_bot.py", port]
    else:
        url = f"tcp://127.0.0.1:{port}"
        bot = ["-m", "livekit.agents", "console", HERE / "livekit_agent.py"]
        bot += ["--connect-addr", f"127.0.0.1:{port}"]
    flags += tuple(
        f"--say={QUESTIONS / name}.flac" for name in ("hours", "delivery", "rent") * rounds
    )
    call = ["-m", "otelvoice", "call", url, "--out", out, *flags, "--", sys.executable, *bot]
    environment = {"KNOBS": json.dumps(asdict(knobs)), "PROVIDERS_PORT": str(providers_port)}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, (str(HERE), os.getenv("PYTHONPATH"))))
    done = subprocess.run(
        [sys.executable, *map(str, call)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return out
