"""The notes by which a record tells of things near it that no record accounts for.

A record has such a note once for each thing, so that a report can count them from records alone.
"""

UNMATCHED_REPLY = "The agent replied to the caller, but what it replied to is not in the spans."
UNCOVERED_SPEECH = "The caller spoke, but the framework made no turn of it."
LEFTOVERS = {"replies": UNMATCHED_REPLY, "speech": UNCOVERED_SPEECH}
