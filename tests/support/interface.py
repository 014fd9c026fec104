"""Describes the public interface of whichever otelvoice is importable, as plain data.

Only public entry points are used, so the same code describes a release and today's source.
"""

import inspect
import json
import os
import re
import subprocess
import sys
from importlib import import_module

import otelvoice

MODULES = ("otelvoice", "otelvoice.exporters", "otelvoice.analysis", "otelvoice.audio")
_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__next__", "__anext__")

# Each is run in a release's folder of stored files.
COMMAND_LINES = (
    "report run --json",
    "report run --by language --budget budgets/strict.toml --json",
    "report run --budget sub-second --where language=en --since 2020-01-01 --until 2099-01-01",
    "report own-spans.jsonl --map map.toml --json",
    "report no-such-file",
    "check run --budget budgets/loose.toml --markdown",
    "check run --budget budgets/strict.toml",
    "check run --budget budgets/loose.toml --confidence 0.95",
    "check run --budget call-centre",
    "compare run slower --pair-by id --json",
    "compare slower run --json",
    "whatif run --json",
    "whatif run --cut llm=20 --scale tts=0.5 --cache audio=0.8,20 --budget sub-second --json",
    "perfetto run",
)
PATHS = (
    "/",
    "/?since=2020-01-01&until=2099-01-01&where=language=en&by=service",
    "/api/report",
    "/api/report?since=2020-01-01&until=2099-01-01&where=language=en&by=service",
    "/api/report?since=never",
    "/api/turn?key={key}",
    "/api/turn?key=0-0-0",
    "/api/perfetto?key={key}",
    "/metrics",
    "/healthz",
)


def command(*arguments, cwd=None):
    return subprocess.run(
        [sys.executable, "-m", "otelvoice", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"COLUMNS": "1000"},  # so that no line of help is wrapped
        capture_output=True,
        text=True,
    )


def python_names():
    """Each public name, with its parameters if it can be called."""
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(value) or issubclass(value, Exception):
                found[path] = parameters(value)
                continue
            is_made_by_apps = value not in (otelvoice.Turn, otelvoice.Stage)
            found[path] = parameters(value.__init__) if is_made_by_apps else None
            found |= _members(path, value)

    async def no_items():
        yield

    with otelvoice.turn() as turn:
        for path, items in (("Stream", []), ("AsyncStream", no_items())):
            stream = turn.stream("llm", items)
            members = _members(path, type(stream)) | {f"{path}.stage": parameters(stream.stage)}
            found |= {name: each for name, each in members.items() if "from_iterable" not in name}
    return found


def _members(path, kind):
    found = {f"{path}.{name}": None for name in _PROTOCOLS if hasattr(kind, name)}
    for name in dir(kind):
        if not name.startswith("_"):
            found[f"{path}.{name}"] = parameters(getattr(kind, name))
    return found


def parameters(function):
    if not inspect.isfunction(function):
        return None
    found = {}
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}
        found[stars.get(each.kind, each.name)] = {
            "position": position if each.kind == each.POSITIONAL_OR_KEYWORD else None,
            "default": None if each.default is each.empty else repr(each.default),
        }
    return found


def commands():
    return re.findall(r"^    (\w+)  ", command("--help").stdout, re.MULTILINE)


def flags(*subcommand):
    """From `--help`: whether each flag takes a value, and which flags are required."""
    usage, _, described = command(*subcommand, "--help").stdout.partition("\n\n")
    takes_value = {}
    for line in re.findall(r"^  (-\S+(?: \S+)*)", described, re.MULTILINE):
        words = line.replace(", ", " ").split()
        names = [word for word in words if re.fullmatch(r"--?\w[\w-]*", word)]
        takes_value |= dict.fromkeys(names, len(words) > len(names))
    while (shorter := re.sub(r"\[[^][]*\]|\([^()]*\)", "", usage)) != usage:
        usage = shorter
    return {"takes_value": takes_value, "required": re.findall(r" (--?\w[\w-]*)", usage)}


def key_paths(value, path=""):
    """Every key of a JSON value, as in `.metrics.wait_ms.p95` and `.groups[].by`."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if isinstance(value, dict):
        inner = (key_paths(item, f"{path}.{key}") for key, item in value.items())
        return {f"{path}.{key}" for key in value}.union(*inner)
    return set()


def outcome(command_line, folder):
    result = command(*command_line.split(), cwd=folder)
    keys = key_paths(json.loads(result.stdout)) if result.stdout.startswith("{") else ()
    return {"exit_code": result.returncode, "keys": sorted(keys)}


def reply(server, path, record):
    """`record` is that of a turn which the server holds."""
    response = server.get(path.format(key="{trace_id}-{span_id}-{position}".format(**record)))
    kind = response.headers["Content-Type"].partition(";")[0]
    keys = key_paths(response.json()) if kind == "application/json" else ()
    if path == "/metrics":
        keys = {
            f"{sample.name} {label}"
            for sample in server.metrics()
            for label in ("", *sample.labels)
            if sample.name.startswith(("voice_", "otelvoice_"))
        }
    return {"status": response.status_code, "type": kind, "keys": sorted(keys)}
