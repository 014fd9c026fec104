"""Whatever a release offered is still there. Optional additions are allowed."""

import pkgutil
import shutil

import pytest

from support import interface
from support.cli import read_lines
from support.programs import ROOT
from support.server import JSON, serving

tomllib = pytest.importorskip("tomllib")


def breaks_in_signature(old, new):
    for name, was in old.items():
        now = new.get(name)
        if now is None:
            yield f"lost {name}"
        elif any(was[part] not in (None, now[part]) for part in ("position", "default")):
            yield f"changed {name} from {was} to {now}"
    for name, now in new.items():
        if name not in (*old, "*", "**") and now["default"] is None:
            yield f"now requires {name}"


@pytest.mark.parametrize(
    ("new", "is_broken"),
    [
        (lambda a, b=1, *, c=2, d=3: None, False),
        (lambda a=0, b=1, c=2, **more: None, False),
        (lambda a, b=1: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, x=0, b=1, *, c=2: None, True),
        (lambda a, b=5, *, c=2: None, True),
        (lambda a, b=1, *, c=2, d: None, True),
    ],
)
def test_a_break_is_told_from_an_addition(new, is_broken):
    old = interface.parameters(lambda a, b=1, *, c=2: None)
    assert any(breaks_in_signature(old, interface.parameters(new))) == is_broken


@pytest.mark.usefixtures("real_time_app")
def test_python_names_and_arguments(offered):
    today = interface.python_names()
    assert offered["python"].keys() - today.keys() == set()
    assert [
        f"{name} {fault}"
        for name, old in offered["python"].items()
        if old is not None
        for fault in breaks_in_signature(old, today[name] or {})
    ] == []


def test_commands_and_flags(offered):
    for name, old in offered["flags"].items():
        new = interface.flags(*name.split())
        assert old["takes_value"].items() - new["takes_value"].items() == set(), name
        assert set(new["required"]) <= set(old["required"]), name


def lost_keys(old, new):
    """`advice` is a list of changes. What 0.1.0 had under that key is under `overrun`."""
    return {key.replace(".advice.", ".overrun.") for key in old["keys"]} - set(new["keys"])


def test_exit_codes_and_json_keys(offered, stored):
    for line, old in offered["command_lines"].items():
        new = interface.outcome(line, stored)
        assert new["exit_code"] == old["exit_code"], line
        assert lost_keys(old, new) == set(), line


def test_routes_and_metrics(offered, stored, tmp_path):
    record = read_lines(stored / "records.jsonl")[1]
    budget = shutil.copy(stored / "budgets/strict.toml", tmp_path)
    with serving(tmp_path / "data", "--budget", budget) as server:
        for run in ("run", "slower"):
            for line in (stored / run / "spans.jsonl").read_bytes().splitlines():
                assert server.post(line, JSON).status_code == 200
        assert server.report()["turns"]["total"] > 0  # it waits for the index
        for path, old in offered["routes"].items():
            new = interface.reply(server, path, record)
            assert (new["status"], new["type"]) == (old["status"], old["type"]), path
            assert lost_keys(old, new) == set(), path


def test_extras_and_entry_points(offered):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(offered["extras"]) <= set(project["optional-dependencies"])
    assert callable(pkgutil.resolve_name(project["scripts"]["otelvoice"]))
    for group, names in offered["entry_points"].items():
        for name in names:
            assert callable(pkgutil.resolve_name(project["entry-points"][group][name]))
