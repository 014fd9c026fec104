"""How many times as much data would settle a comparison, with a chance of four in five."""

import numpy as np

from otelvoice.analysis._turns.significance import Floats, Numbers

_WORTH_FINDING = 0.05  # of the median
_Z_FOR_THE_CENTRE, _Z_FOR_THE_TAIL = 2.33 + 0.84, 2.58 + 0.84  # each test's level, and its power


def growth_for_the_centre(a: Floats, b: Floats, calls: Numbers | tuple[Numbers, Numbers]) -> float:
    """For the difference seen, or one of 5% if that is larger. Pairs have one list of `calls`."""
    if isinstance(calls, tuple):
        variance = _variance_of_mean(a, calls[0]) + _variance_of_mean(b, calls[1])
    else:
        variance = _variance_of_mean(b - a, calls)
    change = max(
        abs(float(np.median(b) - np.median(a))), _WORTH_FINDING * abs(float(np.median(a))), 1
    )
    return variance * (_Z_FOR_THE_CENTRE / change) ** 2


def growth_for_the_tail(very_slow: list[Floats], calls: tuple[Numbers, Numbers]) -> float:
    """For the difference in the share of calls that have a very slow turn."""
    hit = [np.bincount(own, flags) > 0 for flags, own in zip(very_slow, calls, strict=True)]
    # Half a call either way, as a share of 0 among few calls does not mean that there are none.
    in_a, in_b = ((each.sum() + 0.5) / (len(each) + 1) for each in hit)
    variance = in_a * (1 - in_a) / len(hit[0]) + in_b * (1 - in_b) / len(hit[1])
    return float(variance * (_Z_FOR_THE_TAIL / max(in_b - in_a, _WORTH_FINDING)) ** 2)


def _variance_of_mean(values: Floats, calls: Numbers) -> float:
    # Clip outliers: the tests use ranks, so outliers do not affect them either.
    clipped = np.clip(values, *np.percentile(values, [5, 95]))
    excess = np.bincount(calls, clipped - clipped.mean())
    return 1.25 * float(excess @ excess) / len(values) ** 2
