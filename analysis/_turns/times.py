"""Times of day and lengths of time, to and from text."""

import re
import time
from datetime import datetime, timezone

from otelvoice._support.errors import UserError

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


def utc_text(unix_ms: float | None) -> str | None:
    try:
        time = datetime.fromtimestamp(unix_ms / 1000, timezone.utc) if unix_ms else None
    except (OverflowError, ValueError, OSError):
        return None
    return time.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3] if time else None


def seconds_in(text: str) -> float | None:
    """Of a length of time such as 90s or 7d."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", text.strip())
    return float(found[1]) * _SECONDS[found[2]] if found else None


def parse_time(when: str | datetime) -> float:
    if isinstance(when, str):
        text = when.strip()
        if (ago := seconds_in(text)) is not None:
            return (time.time() - ago) * 1000
        if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
            return float(text) * (1000 if float(text) < 1e11 else 1)
        try:
            when = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
        except ValueError:
            raise UserError(
                f"{when!r} is not a time: write 2026-03-01T09:30, or 2h for two hours ago"
            ) from None
    return (when if when.tzinfo else when.replace(tzinfo=timezone.utc)).timestamp() * 1000
