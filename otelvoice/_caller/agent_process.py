"""Starts the agent's own command, traced, and stops it again."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from otelvoice._caller.transports.base import Address
from otelvoice._configure.session import RUN_FOLDER_VARIABLE
from otelvoice._instrument.frameworks import child_environment
from otelvoice._support.errors import UserError
from otelvoice._support.text import decode_text

_NOTICES_HANG_UP_S, _STOP_TIMEOUT_S, _POLL_S = 1.0, 20.0, 0.05
_LAST_WORDS = 200


class AgentCommand:
    """Its spans go to `folder`. Its output goes beside that, as a log in it would be read too."""

    def __init__(self, command: Sequence[str], address: Address, folder: Path) -> None:
        self._command, self._address, self._folder = list(command), address, folder
        if "livekit.agents" in command and not any("--connect-addr" in word for word in command):
            self._command += ["--connect-addr", address.host]
        self._log = folder.with_suffix(".log")
        self._running: list[subprocess.Popen[bytes]] = []

    def start(self) -> "subprocess.Popen[bytes]":
        environment = os.environ | child_environment(os.environ)
        environment[RUN_FOLDER_VARIABLE] = os.path.abspath(self._folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._log.open("ab") as log:
            try:
                # In a session of its own, Ctrl-C does not reach it before the caller has hung up.
                process = subprocess.Popen(
                    self._command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                raise UserError(f"cannot run {self._command[0]}: {error.strerror}") from None
        self._running.append(process)
        return process

    def why_it_ended(self, process: "subprocess.Popen[bytes]") -> str:
        log = self._log
        last = decode_text(log.read_bytes()[-10 * _LAST_WORDS :]).strip().rpartition("\n")[2]
        said = f": {self._address.without_secrets(last)[:_LAST_WORDS]}" if last else ""
        return f"the agent exited with code {process.returncode}{said} (see {log})"

    async def stop(self, process: "subprocess.Popen[bytes]") -> None:
        """SIGTERM lets it write its last spans."""
        await _wait(process, _NOTICES_HANG_UP_S)
        _signal(process, signal.SIGTERM)
        await _wait(process, _STOP_TIMEOUT_S)
        _signal(process, getattr(signal, "SIGKILL", signal.SIGTERM))
        process.wait()
        self._running.remove(process)

    async def close(self) -> None:
        await asyncio.gather(*map(self.stop, list(self._running)))
        if (log := self._log).exists():  # the agent may have logged what it was sent
            text = log.read_bytes().decode(errors="surrogateescape")
            log.write_bytes(self._address.without_secrets(text).encode(errors="surrogateescape"))


def is_running(process: "subprocess.Popen[bytes]") -> bool:
    """Whether it or any process that it started is, since a wrapper such as `sh` may end first."""
    if process.poll() is None:
        return True
    if sys.platform == "win32":
        return False
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):  # it has just ended
            is_member = os.getpgid(pid) == process.pid
            if is_member and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


async def _wait(process: "subprocess.Popen[bytes]", seconds: float) -> None:
    for _ in range(round(seconds / _POLL_S)):
        if not is_running(process):
            return
        await asyncio.sleep(_POLL_S)


def _signal(process: "subprocess.Popen[bytes]", number: int) -> None:
    if is_running(process):
        with suppress(ProcessLookupError):
            process.terminate() if sys.platform == "win32" else os.killpg(process.pid, number)
