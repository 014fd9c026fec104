"""The notes on a caller's records. Reports count turns by these, so none has a figure in it."""

CUT_OFF = "The agent began to answer while the caller had only paused."
TALKED_ON = "The agent talked on through all of the caller's interruption."
STOPPED_FOR_COUGH = "The agent stopped speaking for a cough."
NOTHING_TO_INTERRUPT = "The reply was over before the script's time to barge in or cough."
SPOKE_LATE = (
    "The agent spoke after the caller had stopped waiting and begun to talk. "
    "Raise --pause, --timeout or --greeting."
)
MAY_BE_LATE_ANSWER = "The turn before got no answer in time, so this answer may be to that one."
NEVER_SILENT = "The agent never fell silent, so the caller hung up. For music, set --silence-db."
HUNG_UP = "The agent hung up before the script was over."
NOT_CONNECTED = "The call failed, or the agent hung up, before the caller had said anything."
SLIPPED = "The caller's own pacing slipped, so the times may be wrong. Its machine was busy."

NOT_IN_SPANS = "The agent's spans have no turn for this one, so it has no stages."
NOT_HEARD = "The agent's spans show an answer that the caller did not hear."
NOT_ANSWERED_IN_SPANS = "The caller heard an answer that the agent's spans do not time."
LONGER_IN_SPANS = "The agent's spans show a longer wait than the caller heard, so stages were cut."

WARNINGS = (
    *(NOTHING_TO_INTERRUPT, SPOKE_LATE, MAY_BE_LATE_ANSWER, NEVER_SILENT, HUNG_UP, NOT_CONNECTED),
    SLIPPED,
)
DISAGREEMENTS = (NOT_HEARD, NOT_ANSWERED_IN_SPANS, LONGER_IN_SPANS)
ALL = (CUT_OFF, TALKED_ON, STOPPED_FOR_COUGH, *WARNINGS, NOT_IN_SPANS, *DISAGREEMENTS)
