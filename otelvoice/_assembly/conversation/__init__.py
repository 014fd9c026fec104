"""From what happened on a call to its turns, by rules that every framework shares.

A framework describes the call as a `Conversation`. These modules then find when each utterance
ended, which of the agent's speech answered it, and what no turn accounts for.
"""

from otelvoice._assembly.conversation.answers import fill_turn
from otelvoice._assembly.conversation.coverage import note_leftovers
from otelvoice._assembly.conversation.events import START, Conversation
from otelvoice._assembly.conversation.exchanges import group_exchanges
from otelvoice._assembly.conversation.transcripts import add_transcripts
from otelvoice._assembly.conversation.utterances import find_utterances
from otelvoice._model.turn import TurnFacts


def find_turns(call: Conversation) -> list[TurnFacts]:
    """In order of start. This uses up `call`: the turns take over its objects."""
    call.sort()
    utterances = find_utterances(call)
    exchanges = group_exchanges(call, utterances)
    add_transcripts(call, exchanges)
    for exchange in exchanges:
        fill_turn(call, exchange)
    note_leftovers(call, exchanges)
    return sorted([exchange.turn for exchange in exchanges], key=START)
