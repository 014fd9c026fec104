"""Which turns each figure is taken over, in reports, budgets, comparisons and metrics alike."""

from otelvoice._model.record import METRICS, Status

_NOT_OF_AN_ANSWER: dict[str, Status] = {"waited_ms": "no_reply", "greeting_ms": "unprompted"}
STATUS_COVERED: dict[str, Status] = {
    metric: _NOT_OF_AN_ANSWER.get(metric, "answered") for metric in METRICS
}

# A greeting, and a turn in which the caller went on speaking, need no answer.
OWED_AN_ANSWER: tuple[Status, ...] = ("answered", "no_reply")

# The rate of each of these statuses is out of the turns with these others.
RATE_OUT_OF: dict[Status, tuple[Status, ...]] = {
    "no_reply": OWED_AN_ANSWER,
    "incomplete": (*OWED_AN_ANSWER, "incomplete"),
}
