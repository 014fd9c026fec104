"""Trace an unchanged Pipecat or LiveKit app, and report when it ends."""

import os
import signal
import subprocess
import sys
import time
from argparse import REMAINDER, Namespace
from contextlib import suppress
from pathlib import Path

from otelvoice._cli.arguments import Parser
from otelvoice._cli.output import make_folder, say, show
from otelvoice._support.errors import UserError

_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")


def add_arguments(parser: Parser) -> None:
    parser.file("--out", "the folder to write the spans to", "DIR", required=True)
    parser.flag("--transcripts", "also keep what the caller and the agent said")
    parser.flag("--record", "also keep each call's audio, in recordings/ inside the folder")
    parser.value("app", "-- COMMAND", "the command that starts the app", nargs=REMAINDER)


def run(options: Namespace) -> int:
    from otelvoice._configure.session import RUN_FOLDER_VARIABLE
    from otelvoice._instrument.frameworks import RECORDINGS, RECORDINGS_VARIABLE, child_environment

    command = options.app[1:] if options.app[:1] == ["--"] else options.app
    if not command:
        raise UserError("give the app's command, as in: otelvoice run --out run -- python bot.py")
    make_folder(options.out)
    environment = os.environ | child_environment(os.environ)
    environment[RUN_FOLDER_VARIABLE] = os.path.abspath(options.out)
    if options.record:
        environment[RECORDINGS_VARIABLE] = os.path.abspath(options.out / RECORDINGS)
    if options.transcripts:
        environment["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
    began_ms = time.time() * 1000
    code = _wait_for(command, environment)
    try:
        _report(options.out, began_ms)
    except (UserError, OSError) as error:  # the exit code stays the app's
        say(str(error))
    return code if code >= 0 else 128 - code


def _wait_for(command: list[str], environment: dict[str, str]) -> int:
    try:
        app = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise UserError(f"cannot run {command[0]}: {error.strerror}") from None

    def pass_on(number: int, _: object) -> None:
        # A terminal has sent Ctrl-C to the app as well, and a second would force it to quit.
        if not (signal.Signals(number).name in _FROM_THE_KEYBOARD and _owns_the_terminal()):
            app.send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        return app.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _owns_the_terminal() -> bool:
    if sys.platform == "win32":
        return True
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False


def _report(folder: Path, began_ms: float) -> None:
    from otelvoice.analysis._results.report import build_report
    from otelvoice.analysis._sources.loader import read_exported
    from otelvoice.analysis._turns.table import TurnTable
    from otelvoice.analysis._views.report import report_view

    stored = [record for record, _ in read_exported(folder, say)]
    records = [record for record in stored if (record.start_unix_ms or 0) >= began_ms]
    if not records:
        raise UserError(
            "no turn was traced. The app must use Pipecat, LiveKit or otelvoice's own API, "
            "in a Python that has otelvoice installed"
        )
    if len(stored) > len(records):
        say(f"left out {len(stored) - len(records):,} turns of earlier runs in {folder}")
    show(build_report(TurnTable.of(records)), report_view)
