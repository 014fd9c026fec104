"""Strings the events of the scripted calls together, in an order and with timings set by a seed.

    python random_calls.py livekit|pipecat OUT SEED [SEED ...]

A scenario's name may stand for a seed. The calls run at the same time, each in a trace of its own.
OUT/spans.pb gets the framework's spans, and OUT/calls.json each call's seed, trace id and truth. A
turn is `live_only` if nothing in the spans even hints that its wait is off.
"""

import asyncio
import gc
import json
import os
import random
import sys
from copy import deepcopy
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

TURNS = 4
PIPECAT_LINES = (
    ("When do you open tomorrow?", "We open at nine. See you."),
    ("Is order forty two ready?", "Order forty two is ready. Come along."),
    ("Can I pay by card?", "We take all cards."),
    ("Do you sell bells?", "There are many bells here."),
    ("I left a blue folding bicycle with you last week.", "Yes, that one is mended."),
    ("Please keep one for me.", "It is put aside."),
)


def line_noise(rng):
    return rng.choice([{}, {}, {"hiss": 30}, {"hiss": 150}, {"hiss": 40, "echo": 0.05}])


def livekit_scenario(rng):
    import livekit_calls as lk

    kind = rng.choice(
        ["vad"] * 6 + ["fallback", "no-vad", "no-times", "manual", "realtime", "realtime"]
    )
    options = {
        "fallback": {"fallback": True},
        "no-vad": {"turn_detection": "stt", "has_vad": False},
        "no-times": {"turn_detection": "stt", "has_vad": False, "word_times": False},
        "manual": {"turn_detection": "manual"},
        "realtime": rng.choice(
            [
                {"realtime": "openai"},
                {"realtime": "openai", "turn_detection": "realtime_llm"},
                {"realtime": "openai", "turn_detection": "realtime_llm", "has_vad": False},
                {"realtime": "gemini", "turn_detection": "realtime_llm"},
                {"realtime": "gemini", "turn_detection": "realtime_llm", "has_vad": False},
            ]
        ),
    }.get(kind, {"streaming_tts": rng.random() < 0.7, "word_times": rng.random() < 0.8})
    makers = [lk.hours, lk.order, lk.repairs, lk.card] + [lk.long_sentence] * (kind == "realtime")
    turns, events, has_tools, in_task = [], [], True, False
    for number, make in enumerate(rng.sample(makers, TURNS)):
        turn = make(
            asr=rng.uniform(0.1, 0.45), llm=rng.uniform(0.2, 0.8), tts=rng.uniform(0.1, 0.3)
        )
        choices = ["plain", "tool"] if has_tools else ["plain"]
        if kind != "realtime":
            choices += ["leading-silence", "slow-stt", "blocks"]
            choices += ["filler", "tool-says", "hook", "hook-says", "hook-stops"] * has_tools
            choices += ["handoff", "task"] * (
                has_tools and kind != "fallback" and number < TURNS - 1
            )
        if kind in ("vad", "fallback"):
            choices += ["late-words", "quiet", "cough-in-wait", "blocked-vad"]
            choices += ["cough-in-reply", "barge-in"] * (
                number < TURNS - 1 and "long" not in events
            )
        choices += ["fails"] * 6 * (kind == "fallback" and "fails" not in events)
        event = "task-done" if in_task else rng.choice(choices)
        if event in ("cough-in-reply", "barge-in"):
            turn.reply = lk.service().reply
            events.append("long")
        changes = {
            "tool": {"tool": "look_up"} if options.get("realtime") != "gemini" else {},
            "leading-silence": {"leading_silence": rng.choice([0.1, 0.2, 0.4]), "in_spans": False},
            "slow-stt": {"asr": rng.uniform(0.7, 1.8)},
            "blocks": {"blocks": "before"},
            "filler": {"tool": "look_up", "filler": f"One moment, number {number}."},
            "tool-says": {"tool": "say_status"},
            "hook": {"hook": rng.choice(["wait", "retrieve"])},
            "hook-says": {"hook": "say and stop"},
            "hook-stops": {"hook": "stop", "reply": None},
            "handoff": {"tool": rng.choice(["transfer", "transfer_and_say"])},
            "task": {"tool": "ask_for_number"},
            "task-done": {"tool": "give_number"},
            "late-words": {"late_words": rng.uniform(0.66, 0.8), "llm": rng.uniform(0.5, 0.8)},
            "quiet": {"quiet": True, "in_spans": options.get("word_times", True)},
            "cough-in-wait": {
                "cough_in_wait": rng.choice([0.36, 0.4, 0.7]),
                "asr": 0.2,
                "llm": 0.6,
            },
            "blocked-vad": {"blocks": "speech end", "in_spans": False},
            "cough-in-reply": {"cough_in_reply": rng.uniform(0.4, 1)},
            "barge-in": {"cut_off": rng.uniform(0.5, 1.5)},
            "fails": {"fails": rng.choice(["llm", "tts"])},
        }.get(event, {})
        if kind == "realtime":
            changes["asr"] = rng.uniform(0.7, 1.6)
        if kind == "manual":
            turn.release = rng.choice([0.2, 0.4, 0.8])
        if (
            kind == "no-times"
            or turn.release < 0.3
            or (kind == "realtime" and "has_vad" in options)
        ):
            changes["in_spans"] = False
        if events and events[-1] == "barge-in" and event == "quiet":
            changes = {}  # it would not interrupt
        vars(turn).update(changes)
        has_tools, in_task = has_tools and event != "handoff", event == "task"
        turns.append(turn)
        events.append(event)
    greeting = "This is the bicycle shop." if kind != "realtime" and rng.random() < 0.3 else None
    about = f"{kind} {options}: {', '.join(event for event in events if event != 'long')}"
    return lk.Scenario(about, turns, greeting=greeting, **options, **line_noise(rng))


def pipecat_scenario(rng):
    import pipecat_calls as pc

    kind = rng.choice(["vad"] * 5 + ["words", "openai", "parallel", "idle", "flux", "realtime"])
    options = {
        "words": {"needs_words": True},
        "openai": {"llm": "openai"},
        "parallel": {"parallel": rng.choice(["llm", "tts"])},
        "idle": {"idle": (rng.choice([2.0, 3.0]), rng.choice(["llm", "app"]))},
        "flux": {"stt": "flux", "local_vad": False, "server_turns": True},
        "realtime": {"llm": "realtime"}
        | rng.choice([{}, {"local_vad": False, "server_turns": True}]),
    }.get(kind, {"speech_timeout": rng.choice([0.2, 0.6])})
    lines, events = [], []
    for number, (text, reply) in enumerate(rng.sample(PIPECAT_LINES, TURNS)):
        timing = {
            "first_token": rng.uniform(0.2, 0.8),
            "tts": rng.uniform(0.1, 0.3),
            "finalize": rng.uniform(0.05, 0.3),
        }
        timing |= {"model_audio": rng.uniform(0.3, 0.7), "model_transcript": rng.uniform(0.1, 1)}
        choices = ["plain"] + ["goes-on", "barged-in"] * (number < TURNS - 1 and kind != "idle")
        if kind not in ("flux", "realtime"):
            choices += ["finals", "early-final", "slow-stt", "quiet", "soft-noise"]
        if kind != "realtime":
            choices += ["leading-silence", "acknowledge"]
        if kind not in ("openai", "realtime", "parallel"):
            choices += ["tool", "tool-says", "filler"]
        choices += {
            "words": ["noise"] * 4,
            "openai": ["preamble"] * 4,
            "parallel": ["branch"] * 6,
        }.get(kind, [])
        previous = events[-1] if events else None
        if previous in ("goes-on", "barged-in") or "barged-in" in events:
            choices = [each for each in choices if each not in ("quiet", "goes-on", "barged-in")]
        event = rng.choice([each for each in choices if kind != "realtime" or each != "goes-on"])
        words = len(text.split())
        changes = {
            "goes-on": {"first_token": 1.6},
            "finals": {"finals": ((-0.4, 1), (-0.1, 1)), "flags_finals": rng.random() < 0.5},
            "early-final": {
                "finals": ((rng.uniform(0.05, 0.15), words),),
                "flags_finals": rng.random() < 0.5,
            },
            "slow-stt": {"finalize": rng.choice([0.9, 1.5, 3.0])},
            "quiet": {
                "volume": pc.QUIET,
                "finals": ((rng.uniform(0.2, 0.5), words),),
                "in_spans": False,
            },
            "soft-noise": {"noise": (rng.choice([0.3, 0.5, 0.9]), 0.1)},
            "leading-silence": {"leading_silence": rng.choice([0.12, 0.2, 0.4]), "in_spans": False},
            "acknowledge": {"filler": f"Hmm {number}.", "in_spans": False},
            "tool": {"tool": rng.uniform(0.2, 1.5)},
            "tool-says": {"tool": rng.uniform(0.2, 1.5), "tool_says_reply": True},
            "filler": {"tool": rng.uniform(1, 3.5), "filler": f"One moment {number}."},
            "noise": {"noise": (0.9, 0.3), "first_token": 0.9},
            "preamble": {"preamble": rng.choice(["role", "reasoning"]), "first_token": 0.6},
            "branch": {"other_branch": True},
        }.get(event, {})
        if options.get("server_turns"):
            changes["in_spans"] = False
        if previous == "goes-on":
            changes["goes_on_after"] = rng.uniform(0.95, 1.2)
        elif previous == "barged-in":
            changes["barges_in_after"] = rng.uniform(0.5, 1.5)
        elif kind == "idle" and number == 2:
            changes["awaits_prompt"] = True
        lines.append(
            pc.Line(text, pc.LONG_REPLY if event == "barged-in" else reply, **timing | changes)
        )
        events.append(event)
    return pc.Scenario(
        f"{kind} {options}: {', '.join(events)}", lines, **options, **line_noise(rng)
    )


def livekit_call(seed):
    import livekit_calls as lk

    scenario = deepcopy(lk.SCENARIOS.get(seed)) or livekit_scenario(random.Random(int(seed)))
    call = lk.Call(scenario, scenario.turns)

    def truth():
        hidden = [bool(each.leading_silence) or each.blocks == "speech end" for each in call.turns]
        return [
            call.truth(each) | {"live_only": h} for each, h in zip(call.turns, hidden, strict=True)
        ]

    return scenario, lambda: lk.run_call(call, 0), truth


def pipecat_call(seed):
    import pipecat_calls as pc

    scenario = deepcopy(pc.SCENARIOS.get(seed)) or pipecat_scenario(random.Random(int(seed)))
    call = pc.Call(f"call-{seed}", scenario, scenario.lines)

    async def run():
        await pc.run_call(call)
        return call.worst_stall

    return (
        scenario,
        run,
        lambda: [line.truth() | {"live_only": bool(line.leading_silence)} for line in call.lines],
    )


async def place(seed, make_call, tracer):
    scenario, run, truth = make_call(seed)
    with tracer.start_as_current_span("test call") as span:
        about = {
            "seed": seed,
            "about": scenario.about,
            "hiss": scenario.hiss,
            "echo": scenario.echo,
        }
        about["trace_id"] = f"{span.get_span_context().trace_id:032x}"
        try:
            stall_s = await asyncio.wait_for(asyncio.shield(run()), 90)
            return about | {"stall_ms": round(stall_s * 1000), "turns": truth()}
        except (TimeoutError, SystemExit):
            return about | {"turns": None}  # the call left its script, so there is no truth


async def main(framework, out, seeds):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    make_call = {"livekit": livekit_call, "pipecat": pipecat_call}[framework]
    make_call(0)  # this imports the framework
    if framework == "pipecat":
        import pipecat.services.deepgram.flux.stt
        import pipecat.services.google.gemini_live.llm
        import pipecat.services.openai.llm
        import pipecat.services.openai.realtime.llm  # noqa: F401
        from loguru import logger

        logger.remove()
    elif any("plugin" in seed for seed in seeds):
        from livekit.plugins import google, openai  # noqa: F401
    gc.freeze()  # a full collection of the imported modules would stall the audio
    calls = await asyncio.gather(
        *(place(seed, make_call, provider.get_tracer("test")) for seed in seeds)
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / "calls.json").write_text(json.dumps(calls))
    own = [s for s in exporter.get_finished_spans() if not s.name.startswith("voice.")]
    own = [s for s in own if s.instrumentation_scope.name not in ("test", "otelvoice")]
    (out / "spans.pb").write_bytes(encode_spans(own).SerializeToString())
    provider.shutdown()
    if any(call["turns"] is None for call in calls):
        os._exit(0)  # a call that left its script does not wind down


if __name__ == "__main__":
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1"
    asyncio.run(main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))
