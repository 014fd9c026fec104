"""The turns that advice rests on, and the time in them that no cause has explained yet."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.record import Record
from otelvoice._model.settings import SETTING_PREFIX
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._results.replay import Changes, path_of, predict_wait
from otelvoice.analysis._turns.table import Floats, TurnTable

Mask = NDArray[np.bool_]
K = TypeVar("K", bound=Hashable)

_MOST_REPLAYED, _MOST_GROUPS = 60, 4
# The time that a service itself took, some of which may have run ahead of the path.
_OWN_TIME = {"llm": "llm_ttft_ms", "tts": "tts_ttfa_ms"}


class Evidence:
    """Each array has a value for each turn, in ms."""

    def __init__(self, table: TurnTable) -> None:
        self.table, self.records = table, table.records()
        self._facts: dict[int, TurnFacts | None] = {}
        paths = list(map(path_of, self.records))
        kinds = dict.fromkeys(kind for path in paths for kind in path)
        self.on_path = {kind: np.array([path.get(kind, 0.0) for path in paths]) for kind in kinds}
        self.took = dict(self.on_path)
        for kind, field in _OWN_TIME.items():
            if kind in kinds:  # a failed request of its own is on the path, but not in the field
                has_failed = (self.on_path[kind] > table[field]) & (table["retry_ms"] > 0)
                uses_path = np.isnan(table[field]) | has_failed
                self.took[kind] = np.where(uses_path, self.on_path[kind], table[field])
        self.unexplained = {kind: ms.copy() for kind, ms in self.took.items()}

    def __len__(self) -> int:
        return len(self.records)

    def field(self, name: str) -> Floats:
        return np.nan_to_num(self.table[name])

    def explain(self, kind: str, ms: Floats) -> Floats:
        """Put this much of a kind's time down to a cause. Returns how much of it was waited for."""
        explained = np.clip(ms, 0, self.unexplained[kind])
        self.unexplained[kind] -= explained
        waited: Floats = np.minimum(explained, self.on_path[kind])
        return waited

    def groups(self, key: Callable[[Record], K]) -> Iterator[tuple[K, Mask]]:
        """The commonest values of `key`, each with its turns: a run may mix configurations."""
        values = list(map(key, self.records))
        for value, _ in Counter(values).most_common(_MOST_GROUPS):
            yield value, np.array([each == value for each in values])

    def replayed(self, cuts: Floats, changes: Callable[[int], Changes]) -> Floats:
        """The gains from `cuts`, which are smaller where other work would hold the answer up."""
        places = np.flatnonzero(cuts > 0)
        places = places[:: len(places) // _MOST_REPLAYED + 1].tolist()
        self._read_facts([place for place in places if place not in self._facts])
        gained = 0.0
        for place in places:
            record, facts = self.records[place], self._facts[place]
            before = predict_wait(record, facts, Changes())
            gained += before - predict_wait(record, facts, changes(place))
        return cuts * (max(gained, 0) / cuts[places].sum() if places else 0)

    def _read_facts(self, places: list[int]) -> None:
        """A framework's turn is replayed from its record, which spares reading its whole call."""
        self._facts |= dict.fromkeys(places)
        if own := [place for place in places if "framework" not in self.records[place].attributes]:
            found = self.table.take(np.array(own)).turns_with_facts()
            self._facts |= {place: facts for place, (_, facts) in zip(own, found, strict=True)}

    def usual(self, name: str, among: Mask) -> Any:
        """A setting's commonest value."""
        return commonest(setting(r, name) for r, i in zip(self.records, among, strict=True) if i)


def setting(record: Record, name: str) -> Any:
    value = record.attributes.get(SETTING_PREFIX + name)
    return value if isinstance(value, Hashable) else None


def commonest(values: Iterable[K | None]) -> K | None:
    counts = Counter(value for value in values if value is not None)
    return max(counts, key=counts.__getitem__, default=None)
