"""What other programs' `status` and `error` columns say became of a turn."""

import re
from typing import Any

from otelvoice._model.record import STATUSES, Status
from otelvoice.analysis._sources.cells import is_unknown
from otelvoice.analysis._sources.vocabulary import words_of

_FAILED = re.compile(r"(?<!no.)(error|fail[a-z]*)|time.?d?.?out|no.?(reply|response|answer|audio)")
_OF_THE_TASK = ("outcome", "result")  # such a column may say `payment_failed` of an answered turn
_DROPPED = re.compile("cancel|interrupt|barge|supersede|discard")
_NO_ERROR = ("[]", "{}", "0", "0.0", "false", "no", "ok")


def stated_status(cell: Any, column: str) -> Status | None:
    """A status that holds even if the row has a wait."""
    text = str(cell).strip().lower()
    own = next((status for status in STATUSES if status == text), None)
    if words_of(column).endswith(_OF_THE_TASK):
        has_failed = bool(_FAILED.fullmatch(text))
    else:
        has_failed = bool(_FAILED.search(text)) or text in ("false", "no")
    return own or ("no_reply" if has_failed else None)


def status_without_wait(status: Any, error: Any) -> Status | None:
    """None if the row does not say why it has no wait."""
    if not is_unknown(error) and str(error).strip().lower() not in _NO_ERROR:
        return "no_reply"
    text = str(status).lower()
    if _FAILED.search(text):
        return "no_reply"
    return "superseded" if _DROPPED.search(text) else "unprompted" if "greet" in text else None
