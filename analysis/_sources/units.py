"""Units of time, and times of day, as other programs write them."""

import re
from datetime import datetime, timedelta, timezone
from typing import Any

from otelvoice._assembly.values import as_number

MS_PER = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}
UNIT_NAMES = {"s": "seconds", "ms": "ms", "us": "microseconds", "ns": "nanoseconds"}
UNIT_WORDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(
        ("ms", "msec", "msecs", "milli", "millis", "millisecond", "milliseconds"), "ms"
    ),
    **dict.fromkeys(("us", "μs", "µs", "usec", "micros", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nsec", "nano", "nanos", "nanoseconds"), "ns"),
}

# A stage or a wait is typically over 20 ms and under 20 s, so its size tells seconds from ms.
_SECONDS_BELOW = 20
# From 1998 to 2128, in each unit. These do not overlap, so a Unix time's size tells its unit.
_UNIX_RANGES = tuple(
    (unit, 9e11 / ms_per, 5e12 / ms_per, round(ms_per * 1e6)) for unit, ms_per in MS_PER.items()
)
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# `datetime.fromisoformat` drops nanoseconds, and on Python 3.10 refuses most of these.
_ISO = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T _](\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9})\d*)?)?"
    r" ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?(?: UTC)?",
    re.IGNORECASE,
)


def unit_by_size(typical: float) -> str:
    return "s" if typical < _SECONDS_BELOW else "ms"


def ms_from_seconds(seconds: Any) -> float | None:
    number = as_number(seconds)
    return None if number is None else number * 1000


def unix_unit(number: float) -> str | None:
    """None if the number is no Unix time."""
    return next((unit for unit, low, high, _ in _UNIX_RANGES if low < number < high), None)


def unix_ns(value: Any) -> int | None:
    """Of a date and time, or a Unix time in any unit. A time with no zone is in UTC."""
    if isinstance(value, datetime):
        return _if_possible(datetime_ns(value))
    if isinstance(value, str):
        if found := _ISO.fullmatch(value.strip()):
            return _from_iso(found)
        value = int(value) if value.isdecimal() and len(value) < 20 else value
    number = as_number(value) or 0
    for _, low, high, ns_per in _UNIX_RANGES:
        if low < number < high:
            whole = value if isinstance(value, int) else int(number)
            return whole * ns_per + round(number % 1 * ns_per)
    return None


def datetime_ns(time: datetime) -> int:
    aware = time if time.tzinfo else time.replace(tzinfo=timezone.utc)
    return (aware - _EPOCH) // timedelta(microseconds=1) * 1000


def unix_ms(value: Any) -> float | None:
    time = unix_ns(value)
    return None if time is None else round(time / 1e6, 3)


def _from_iso(found: re.Match[str]) -> int | None:
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    fraction, sign, zone_hours, zone_minutes = found.groups("")[6:]
    try:
        time = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
    except ValueError:
        return None
    ahead = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-60 if sign == "-" else 60)
    return _if_possible(datetime_ns(time) - ahead * 10**9 + int(fraction.ljust(9, "0")))


def _if_possible(time: int) -> int | None:
    return time if 0 < time < 2**63 else None
