"""Budget files."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from otelvoice._model.record import METRICS, PATH, STAGE_OF_KIND
from otelvoice._support.errors import UserError
from otelvoice._support.text import suggest
from otelvoice.analysis._sources.toml import load_toml

# Without these, an app could meet any budget by not answering its slowest callers.
DEFAULT_RATES = {"max_no_reply_rate": 0.05, "max_incomplete_rate": 0.05}
_RATES = (*DEFAULT_RATES, "max_cut_off_rate")
_LIMITED = tuple(dict.fromkeys((*METRICS, *STAGE_OF_KIND)))


@dataclass(frozen=True)
class Limit:
    metric: str
    percent: float
    ms: float


@dataclass(frozen=True)
class Budget:
    limits: list[Limit]
    rates: dict[str, float] = field(default_factory=DEFAULT_RATES.copy)
    is_preset: bool = False  # then a limit on work that the app does not do is skipped
    empty_tables: tuple[str, ...] = ()  # such as a `[p99]` with nothing under it

    @property
    def limits_the_path(self) -> bool:
        return any(limit.metric.startswith(PATH) for limit in self.limits)


PRESETS = {
    "sub-second": {"wait_ms": 1_000},
    # These are ceilings on each part, and need not add up to the whole.
    "call-centre": {
        "wait_ms": 1_200,
        "endpoint": 200,
        "asr_final": 300,
        "retrieve": 400,
        "tool_ms": 400,
        "llm_ttft_ms": 500,
        "tts_ttfa_ms": 150,
        "playback": 100,
    },
}


def load_budget(path: Path) -> Budget:
    """A file or, if there is none of that name, a preset."""
    preset = PRESETS.get(str(path).replace("center", "centre"))
    if not path.is_file() and preset:
        return Budget([Limit(metric, 95, ms) for metric, ms in preset.items()], is_preset=True)
    if not path.exists() and not path.suffix:
        raise UserError(
            f"{path} is neither a budget file nor a preset{suggest(str(path), PRESETS)}"
        )
    return load_toml(path, "budget", _parse)


def budget_of(document: Mapping[str, Any]) -> Budget:
    """From what a budget file would hold."""
    try:
        return _parse(dict(document))
    except (ValueError, AttributeError) as error:
        raise UserError(f"the budget is not valid: {error}") from None


def _parse(document: dict[str, Any]) -> Budget:
    limits: list[Limit] = []
    rates = {}
    for key, value in document.items():
        name = key.strip().lower()
        if name in _RATES:
            if not (_is_number(value) and 0 <= value <= 1):
                raise ValueError(f"{key} must be a number from 0 to 1 (0.01 is 1%), not {value!r}")
            rates[name] = float(value)
        elif isinstance(value, dict):
            limits += _limits(name, value)
        elif name in _LIMITED:
            raise ValueError(f"{key} must stand under a percentile, such as [p95]")
        else:
            raise ValueError(f"{key!r} is not a setting{suggest(name, _RATES)}")
    if not limits and not rates:
        raise ValueError("it sets no limit. For example, write [p95] and under it wait_ms = 1000")
    empty = tuple(key for key, value in document.items() if value == {})
    return Budget(limits, DEFAULT_RATES | rates, empty_tables=empty)


def _limits(table: str, entries: dict[str, Any]) -> Iterator[Limit]:
    match = re.fullmatch(r"p(\d+(?:\.\d+)?)", "p100" if table == "max" else table)
    if not match or not 0 < float(match[1]) <= 100:
        raise ValueError(f"[{table}] is not a percentile: write [p50], [p95], [p99.9] or [max]")
    for key, value in entries.items():
        metric = key.strip().lower()
        if isinstance(value, dict) and key.isdigit():  # TOML reads [p99.9] as a table in a table
            yield from _limits(f"{table}.{key}", value)
        elif isinstance(value, dict) and metric == "path":
            yield from _limits(table, {PATH + kind: ms for kind, ms in value.items()})
        elif metric in _RATES:
            raise ValueError(f"{key} must stand at the top, before [{table}]")
        elif _is_misspelt(metric):
            raise ValueError(
                f"{key!r} in [{table}] is not a stage or field{suggest(metric, _LIMITED)}"
            )
        elif not (_is_number(value) and value >= 0):
            raise ValueError(f"{key} in [{table}] must be a number of milliseconds, not {value!r}")
        else:
            yield Limit(_metric_named(key.strip()), float(match[1]), float(value))


def _is_misspelt(name: str) -> bool:
    """Any other unknown name may be a stage of the app's own, and only its turns can tell."""
    if name in _LIMITED or name.startswith(PATH):
        return False
    return name.endswith(("_ms", "_s", "_rate")) or bool(get_close_matches(name, _LIMITED))


def _metric_named(key: str) -> str:
    kind = key[len(PATH) :] if key.lower().startswith(PATH) else key
    if kind is key and key.lower() in METRICS:
        return key.lower()
    return PATH + (kind.lower() if kind.lower() in STAGE_OF_KIND else kind)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63 and math.isfinite(value)
