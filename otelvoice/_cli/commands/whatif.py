"""Predict what a change would save; by default, halving each kind of work."""

from argparse import Namespace

from otelvoice._cli.arguments import Parser, budget_of, keys_in, query_of
from otelvoice._cli.output import show
from otelvoice._support.errors import UserError


def add_arguments(parser: Parser) -> None:
    parser.add_traces()
    parser.repeated("--cut", "KIND=MS", "shorten this work, as in llm=200; below 0, lengthen it")
    parser.repeated("--scale", "KIND=FACTOR", "multiply the time of this work, as in tts=0.5")
    cache = "add a text or an audio cache, as in audio=0.8,20"
    parser.repeated("--cache", "NAME=HIT_RATE,LOOKUP_MS", cache)
    parser.add_by()
    parser.add_budget()
    parser.add_json()


def run(options: Namespace) -> int:
    from otelvoice.analysis._results.whatif import what_if
    from otelvoice.analysis._views.report import GROUPS_SHOWN
    from otelvoice.analysis._views.whatif import prediction_view

    cut = {kind: ms for kind, (ms,) in _numbers(options.cut, "--cut llm=200").items()}
    scale = {kind: by for kind, (by,) in _numbers(options.scale, "--scale tts=0.5").items()}
    given = _numbers(options.cache, "--cache audio=0.8,20")
    caches = {name: (hit_rate, lookup) for name, (hit_rate, lookup) in given.items()}
    budget, turns = budget_of(options), query_of(options, options.traces).table()
    shown = None if options.json else GROUPS_SHOWN
    prediction = what_if(turns, cut, scale, caches, keys_in(options.by), budget, shown)
    show(prediction, prediction_view, options.json)
    return 0


def _numbers(given: list[str], example: str) -> dict[str, list[float]]:
    """The numbers in arguments that have the form of `example`, by name."""
    parsed = {}
    for argument in given:
        name, _, values = argument.partition("=")
        try:
            numbers = [float(value) for value in values.split(",")]
        except ValueError:
            numbers = []
        if len(numbers) != example.count(",") + 1 or name in parsed:
            raise UserError(f"cannot use {argument!r}: give each name once, as in {example}")
        parsed[name] = numbers
    return parsed
