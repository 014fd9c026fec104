"""Numbers that stand for texts and for rows, so that arrays can tell which are the same."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice._support.encoding import encode_json


def fingerprint(value: object) -> int:
    """The same in every process and release, since the server stores it."""
    return _hash(encode_json(value))


@lru_cache(4_096)
def _hash(text: bytes) -> int:
    """53 bits, which a float holds exactly."""
    return int.from_bytes(blake2b(text, digest_size=7).digest(), "big") >> 3


def mixed(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    """A 64-bit hash of each row of these columns, by the steps of SplitMix64."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes += column.view(np.uint64) if column.itemsize == 8 else column.astype(np.uint64)
        hashes += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            hashes ^= hashes >> np.uint64(shift)
            hashes *= np.uint64(factor)
        hashes ^= hashes >> np.uint64(31)
    return hashes
