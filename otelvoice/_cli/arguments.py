"""The arguments that several commands share, and what they stand for."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from otelvoice._cli.output import say
from otelvoice._support.errors import UserError

if TYPE_CHECKING:
    from otelvoice.analysis._results.budget import Budget
    from otelvoice.analysis._sources.query import Query


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # No abbreviations: a later flag would break the scripts that used them.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")

    def flag(self, name: str, help: str) -> None:
        self.add_argument(name, action="store_true", help=help)

    def value(self, name: str, metavar: str, help: str, default: Any = None, **more: Any) -> None:
        """Unless `type` is given, it is that of the default."""
        if default is not None:
            help, more = f"{help} (default: %(default)s)", {"type": type(default), **more}
        self.add_argument(*name.split(), metavar=metavar, help=help, default=default, **more)

    def file(self, name: str, help: str, metavar: str = "FILE", **more: Any) -> None:
        self.value(name, metavar, help, type=Path, **more)

    def repeated(self, name: str, metavar: str, help: str) -> None:
        help += " (may be repeated)"
        self.add_argument(name, action="append", default=[], metavar=metavar, help=help)

    def add_traces(self) -> None:
        what = (
            "files or folders of spans, tables, logs, calls or recordings; a ClickHouse URL; or -"
        )
        self.value("traces", "TRACES", f"{what} for standard input", nargs="+")
        self.add_selection()

    def add_selection(self) -> None:
        self.repeated("--where", "KEY=VALUE", "use only the turns that have this label")
        when = "2026-03-01T09:30 (UTC), say, or 2h for two hours ago"
        self.value("--since", "TIME", f"use only the turns from this time on: {when}")
        self.value("--until", "TIME", "use only the turns before this time")
        self.add_reading()

    def add_reading(self) -> None:
        self.add_map()
        column = "say which column of a table holds a field, and in what unit: wait_ms=total:s"
        self.repeated("--column", "FIELD=NAME[:UNIT]", column)
        self.add_user_channel()
        later = "in a recording, how much later the agent's track began than the caller's"
        self.value("--offset", "SECONDS", later, type=float)

    def add_map(self) -> None:
        self.file("--map", "a TOML file that says what your own app's spans or columns mean")

    def add_user_channel(self) -> None:
        where = "the caller's channel in a recording: 0, the left, unless you say 1"
        self.value("--user-channel", "{0,1}", where, type=int, choices=(0, 1))

    def add_budget(self, *, required: bool = False) -> None:
        what = "the limits to meet: a TOML file, or the preset sub-second or call-centre"
        self.file("--budget", what, "BUDGET", required=required)

    def add_recordings(self) -> None:
        what = "a folder of recordings to play, each named after its call (may be repeated)"
        self.add_argument(
            "--recordings", action="append", default=[], metavar="DIR", help=what, type=_folder
        )

    def add_by(self) -> None:
        self.repeated("--by", "LABEL", "also give the wait for each value of this label")

    def add_json(self) -> None:
        self.flag("--json", "print every figure as JSON")

    def add_html(self) -> None:
        self.file("--html", "also write a web page, as one file that needs no network")


def _folder(name: str) -> Path:
    if not Path(name).is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a folder")
    return Path(name)


def query_of(options: argparse.Namespace, traces: Sequence[str]) -> "Query":
    from otelvoice.analysis._recordings.options import RecordingOptions
    from otelvoice.analysis._sources.map_file import MapFile, read_map
    from otelvoice.analysis._sources.query import Query
    from otelvoice.analysis._turns.selection import Selection

    selection = (
        Selection.of(options.where, options.since, options.until)
        if "where" in options
        else Selection()
    )
    dialect, columns = read_map(options.map) if options.map else MapFile()
    recordings, columns = (
        RecordingOptions(options.user_channel, options.offset),
        (*columns, *options.column),
    )
    return Query(traces, say, selection, dialect, recordings, columns, explain=say, may_fork=True)


def budget_of(options: argparse.Namespace) -> "Budget | None":
    from otelvoice.analysis._results.budget import load_budget

    budget = load_budget(options.budget) if options.budget else None
    for table in budget.empty_tables if budget else ():
        say(f"the budget {options.budget}: [{table}] sets no limit, as nothing stands under it")
    return budget


def keys_in(given: list[str]) -> list[str]:
    return [key.strip() for keys in given for key in keys.split(",")]


def counts_in(flag: str, given: str) -> list[int]:
    counts = given.split(",")
    if not all(count.strip().isdecimal() and int(count) for count in counts):
        raise UserError(f"{flag} takes numbers such as 1,8,32,64, not {given!r}")
    return sorted(set(map(int, counts)))
