"""From the options of `otelvoice call` to the calls that it will place."""

import os
import re
from argparse import Namespace
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from otelvoice._caller.clips import Clip
from otelvoice._caller.dialogue import Patience
from otelvoice._caller.run import Batch, Plan
from otelvoice._caller.script import Script, built_in, load_script, saying
from otelvoice._caller.transports import PROTOCOLS, transport_class
from otelvoice._caller.transports.base import Address
from otelvoice._cli.arguments import counts_in
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice._support.text import suggest

if TYPE_CHECKING:
    from otelvoice._agent.tts import PiperSynthesiser

_MOST_CALLS, _MOST_AT_ONCE, _LONGEST_WAIT_S = 10_000, 400, 600
_PROTOCOL_OF_SCHEME = {"http": "webrtc", "https": "webrtc", "tcp": "livekit"}


def plan_of(options: Namespace, usual_calls: int) -> Plan:
    """`usual_calls` are placed if the options say neither how many nor what to say."""

    _check_numbers(options)
    script = _script(options)
    address = _address(options, script.protocol)
    is_usual = not (options.say or options.script or options.calls is not None)
    batches = _batches(options, usual_calls if is_usual else 1)
    if transport_class(address.protocol).agent_connects and is_usual and not options.app:
        # An agent that was started by hand connects once, so all the questions go in that call.
        script = replace(script, steps=list(script.steps) * usual_calls)
        batches = _batches(options, 1)
    patience = Patience(answer_s=options.timeout, pause_s=options.pause)
    if options.greeting is not None:
        patience = replace(patience, greeting_s=options.greeting)
    return Plan(
        *(address, script, batches, patience, options.silence_db),
        command=options.app or (),
        start_timeout_s=options.start_timeout,
        learns_greeting=options.greeting is None,
        stops_if_unanswered=is_usual and batches[0].concurrency == 1,
    )


def _check_numbers(options: Namespace) -> None:
    for name in ("greeting", "timeout", "pause", "start_timeout"):
        seconds, least = getattr(options, name), 0 if name == "greeting" else 0.1
        if seconds is not None and not least <= seconds <= _LONGEST_WAIT_S:
            flag = name.replace("_", "-")
            raise UserError(f"--{flag} must be from {least} to {_LONGEST_WAIT_S} seconds")
    if options.silence_db is not None and not -90 <= options.silence_db < 0:
        raise UserError("--silence-db must be from -90 to 0, such as -35")
    if options.confidence is not None and not (options.budget and 0.5 < options.confidence < 1):
        raise UserError("--confidence goes with --budget, and lies between 0.5 and 1, as 0.95 does")


def _script(options: Namespace) -> Script:

    if options.say and options.script:
        raise UserError("give --say or --script, not both")
    if options.script:
        return load_script(options.script, speak)
    return saying(options.say) if options.say else built_in()


def speak(text: str) -> Clip:

    voice = _voice()
    samples = voice.synthesise(text)
    samples *= 0.7  # Piper's peak is full scale
    return Clip(text, samples, voice.rate)


@cache
def _voice() -> "PiperSynthesiser":
    with needs_extra("tts"):
        from otelvoice._agent.tts import PiperSynthesiser
    return PiperSynthesiser("ljspeech")


def _batches(options: Namespace, usual_calls: int) -> list[Batch]:

    levels, calls = counts_in("--concurrency", options.concurrency), options.calls
    if calls is not None and calls < 1:
        raise UserError(f"--calls must be 1 or more, not {calls}")
    if calls and len(levels) == 1:
        levels = [min(levels[0], calls)]
    batches = [Batch(max(calls or usual_calls, level), level) for level in levels]
    if levels[-1] > _MOST_AT_ONCE or sum(batch.calls for batch in batches) > _MOST_CALLS:
        raise UserError(f"the limits are {_MOST_AT_ONCE} calls at once, and {_MOST_CALLS:,} in all")
    return batches


def _address(options: Namespace, scripted: str | None) -> Address:
    """No message here quotes what was given, as it may hold a token."""

    url, protocol = options.url, (options.protocol or scripted or "").strip().lower()
    if "://" not in url:
        url = {"webrtc": "http", "livekit": "tcp"}.get(protocol, "ws") + f"://{url}"
    try:
        parts = urlsplit(url)
        is_valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UserError("the URL is not valid: it should look like ws://localhost:8765/ws")
    protocol = protocol or _PROTOCOL_OF_SCHEME.get(parts.scheme, "twilio")
    if protocol not in PROTOCOLS:
        raise UserError(f"{protocol!r} is not a protocol{suggest(protocol, PROTOCOLS)}")
    headers = {}
    if token := os.environ.get("OTELVOICE_CALL_TOKEN", "").strip():
        headers["Authorization"] = f"Bearer {token}"
    lines = os.environ.get("OTELVOICE_CALL_HEADERS", "").splitlines() + options.header
    for line in filter(str.strip, lines):
        if not (header := re.fullmatch(r"\s*([\w-]+)\s*[:=]\s*(.*?)\s*", line, re.ASCII)):
            raise UserError("a header must be a name, a colon and a value, on one line")
        headers[header[1].title()] = header[2]
    if not all("=" in given.lstrip("=") for given in options.param):
        raise UserError("--param takes KEY=VALUE")
    parameters = dict(given.split("=", 1) for given in options.param)
    return Address(url, protocol, headers, parameters, options.rate, options.codec)
