import re
import subprocess
import sys

import pytest

from otelvoice._cli.commands import COMMANDS
from otelvoice._cli.main import main

from support.programs import ROOT
from support.stored import DATA

REFERENCE = ROOT / "docs/reference/commands.md"


def test_every_module_of_commands_is_listed():
    assert {path.stem for path in ROOT.glob("otelvoice/_cli/commands/[!_]*.py")} == set(COMMANDS)


def test_the_reference_is_up_to_date():
    made = subprocess.check_output([sys.executable, ROOT / "scripts/command-reference"], text=True)
    assert REFERENCE.read_text() == made, "run: scripts/command-reference > " + str(REFERENCE)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_flag_that_help_has(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        main([name, "--help"])
    section = REFERENCE.read_text().split(f"## {name}\n")[1].split("\n## ")[0]
    in_help, in_page = (
        set(re.findall(r"--\w[\w-]*", t)) for t in (capsys.readouterr().out, section)
    )
    assert in_help - {"--help"} == in_page


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        (["--help"], {"numpy", "opentelemetry", "rich", "jinja2"}),
        (["report", str(DATA / "format-1/spans.jsonl"), "--json"], {"rich", "jinja2"}),
    ],
)
def test_a_command_imports_only_what_it_uses(arguments, unused):
    command = [sys.executable, "-X", "importtime", "-m", "otelvoice", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\w+)", log))
    assert ("argparse" in imported, imported & unused) == (True, set())


@pytest.mark.parametrize("error", [MemoryError(), RecursionError("deep"), KeyError("a\nbug")])
def test_a_crash_is_one_line_and_never_the_exit_code_of_a_broken_budget(cli, monkeypatch, error):
    def crash(_):
        raise error

    monkeypatch.setattr("otelvoice._cli.commands.check.run", crash)
    result = cli("check", "run", "--budget", "sub-second")
    said = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    assert (result.code, len(result.err.splitlines()), said in result.err) == (2, 1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps to ulimit -v")
@pytest.mark.parametrize("megabytes", [40, 90, 130, 150, 300])
def test_under_a_memory_limit(tmp_path, megabytes):
    with (tmp_path / "long.jsonl").open("w") as file:
        file.write('{"id": 1, "e2e_ms": 500, "list": [' + "[1.5]," * 5_000_000 + "1]}\n")
    check = [sys.executable, "-m", "otelvoice", "check", file.name, "--budget", "sub-second"]
    limited = ["sh", "-c", f'ulimit -v {megabytes * 1024}; exec "$@"', "sh", *check]
    result = subprocess.run(limited, capture_output=True, text=True)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)


def test_an_error_with_nowhere_to_say_it():
    check = [sys.executable, "-m", "otelvoice", "check", "absent", "--budget", "sub-second"]
    assert subprocess.run(["sh", "-c", 'exec "$@" 2>/dev/full', "sh", *check]).returncode > 1
