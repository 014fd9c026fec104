"""Says why a page has no turns, or not all of them."""

from otelvoice._server.dashboard.database.overview import keys_like, label_figures, label_keys
from otelvoice._support.numbers import counted
from otelvoice._support.text import suggest
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.selected import Fetching, SelectedTurns, Shortfall
from otelvoice.analysis._turns.labels import FIELDS, field_named, listed, parse_conditions
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.times import utc_text


def why_none(unfiltered: SelectedTurns, selection: Selection) -> str:
    """`unfiltered` has the turns of the selection's time."""
    if not (selection.where and len(unfiltered.measures)):
        return _why_none_in_time(unfiltered, selection)
    keys = list(label_keys(unfiltered))
    for key, wanted in parse_conditions(selection.where).items():
        if why := why_no_key(key, keys):
            return why
        like = keys_like(key, keys)
        if like and wanted.isdisjoint(values := label_figures(unfiltered, like)[like[0]]):
            asked = f"{key}={' or '.join(sorted(wanted))}"
            return f"no turn in this time has {asked}. Its values are {listed(values)}"
    return f"no turn in this time has {' and '.join(selection.where)}"


def why_no_key(key: str, keys: list[str]) -> str | None:
    if keys_like(key, keys) or field_named(key) in FIELDS:
        return None
    known = [*keys[:30], "conversation_id", "status"]
    return f"no turn in this time has the label {key!r}{suggest(key, known)}"


def _why_none_in_time(selected: SelectedTurns, selection: Selection) -> str:
    connection = selected.connection
    is_turn = selected.reader.is_turn_span(connection)
    span_names = connection.rows(
        f"SELECT SpanName FROM {sql.TABLE} WHERE {sql.scanned(connection, selection, 0)} "
        "GROUP BY SpanName ORDER BY count() DESC LIMIT 11"
    )
    ((last,),) = connection.rows(f"SELECT max({sql.START}) FROM {sql.TABLE} WHERE {is_turn}")
    why = "no finished turn is in this time" if last else f"{connection.name} has no turn"
    if last:
        why += f". The latest began at {(utc_text(last / 1e6) or '')[:16]} UTC"
    if span_names:
        why += f". The spans in this time are {listed(repr(name) for (name,) in span_names)}"
        why += ". If they are your own app's, describe them with --map FILE" * (not last)
    return why


def shortfall_text(shortfall: Shortfall | None, fetching: Fetching) -> str:
    """With no shortfall, for an answer that is refused instead."""
    if not fetching.use_totals:
        which = "the path, which the budget limits"
    elif fetching.reader.mapped:
        which = "the spans that --map describes"
    elif not shortfall or shortfall.has_foreign:
        which = "a framework's own spans, or turns that changed after their end"
    else:
        which = "turns that lack spans, or that changed after their end"
    text = (
        f"ClickHouse cannot total {which}. Their spans must be fetched, and here there are more "
        f"than the limit of {fetching.most_spans:,}."
    )
    if shortfall:
        text += f" Only the turns since {(utc_text(shortfall.since_ms) or '')[:19]} UTC are counted"
        others = counted(shortfall.groups_left_out, "call" if shortfall.has_foreign else "turn")
        text += f", without {others} of that time" * bool(shortfall.groups_left_out) + "."
    return f"{text} Choose a shorter time or a filter, or raise fetch_spans in the database's URL."
