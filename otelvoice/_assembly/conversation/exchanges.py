"""Gives each thing that the agent did to the utterance that it followed, or to none."""

from bisect import bisect_right
from operator import attrgetter, itemgetter

from msgspec import Struct

from otelvoice._assembly.conversation.events import (
    END,
    SAME_MOMENT,
    START,
    Conversation,
    Speech,
    Utterance,
)
from otelvoice._model.turn import NS_PER_MS, TurnFacts, Work

# How long the agent may be idle before what it says next is no longer part of the exchange.
_IDLE_AFTER_SPEAKING = 1_000 * NS_PER_MS
_IDLE_BEFORE_SPEAKING = 5_000 * NS_PER_MS
_STILL_RUNNING = 2**62
_MOST_SPEECHES = 100  # in one exchange, each of which is compared with the others


class Exchange(Struct, gc=False):
    turn: TurnFacts
    utterance: Utterance | None  # None if the agent spoke unprompted
    busy_until: int
    following: Utterance | None
    speeches: list[Speech] = []
    work: list[Work] = []
    heard: list[Speech] = []  # those of `speeches` that played
    has_responded: bool = False  # the agent has been heard, or has failed

    def takes(self, begun: int) -> bool:
        idle = _IDLE_AFTER_SPEAKING if self.has_responded else _IDLE_BEFORE_SPEAKING
        return begun <= self.busy_until + idle


def group_exchanges(call: Conversation, utterances: list[Utterance]) -> list[Exchange]:
    followers = [*utterances, None]
    prompted = [
        Exchange(
            each.turn, each, max(each.end, each.endpoint.time if each.endpoint else 0), following
        )
        for each, following in zip(utterances, followers[1:], strict=True)
    ]
    unprompted = []
    latest = dict(enumerate(prompted))  # the exchange in progress after each utterance
    events: list[tuple[int, Speech | Work]] = [(work.start, work) for work in call.work]
    events += [(speech.heard_at or speech.begun, speech) for speech in call.speeches]
    starts, ends = list(map(START, utterances)), list(map(END, utterances))
    for time, event in sorted(events, key=itemgetter(0)):
        if isinstance(event, Work) or event.heard_at is None:
            index = bisect_right(starts, time) - 1  # work may start while the caller still speaks
        else:
            index = _answered_by(event, time, utterances, bisect_right(ends, time) - 1)
        exchange = latest.get(index)
        if isinstance(event, Work):
            if exchange and exchange.takes(time):
                exchange.work.append(event)
                exchange.busy_until = max(exchange.busy_until, event.end or _STILL_RUNNING)
            continue
        is_part = exchange and (event.follows_tool or exchange.takes(event.begun))
        if not (exchange and is_part and len(exchange.speeches) < _MOST_SPEECHES):
            turn = TurnFacts(call.trace_id, event.id, event.begun)
            exchange = latest[index] = Exchange(turn, None, event.begun, followers[index + 1])
            unprompted.append(exchange)
        exchange.speeches.append(event)
        if event.heard_at:
            exchange.heard.append(event)
        exchange.has_responded = bool(exchange.has_responded or event.heard_at or event.failed)
        if not event.discarded:
            exchange.busy_until = max(exchange.busy_until, event.end)
    kept = [exchange for exchange in unprompted if exchange.has_responded]
    return _numbered(sorted(prompted + kept, key=attrgetter("turn.start")))


def _answered_by(speech: Speech, time: int, utterances: list[Utterance], index: int) -> int:
    """`index` is that of the last utterance to end before `speech` was heard."""
    if index >= 0 and (endpoint := utterances[index].endpoint) and not endpoint.estimated:
        # An LLM's answer does not play before the decision, so this is the last one's.
        is_early = time < (utterances[index].first_endpoint or endpoint.time) - SAME_MOMENT
        if is_early and (speech.source == "llm" or speech.begun < utterances[index].start):
            return index - 1
    return index


def _numbered(exchanges: list[Exchange]) -> list[Exchange]:
    """A turn is known by a span and a position, since one span may hold several."""
    positions: dict[str | None, int] = {}
    for exchange in exchanges:
        turn = exchange.turn
        turn.position = positions[turn.span_id] = positions.get(turn.span_id, -1) + 1
    return exchanges
