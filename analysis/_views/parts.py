"""Where the row of each key of `path` goes in a table of stages."""

from collections.abc import Mapping, Sequence

from otelvoice._model.record import STAGE_OF_KIND, STAGES
from otelvoice.analysis._results.replay import KIND_OF_STAGE

RAN_AHEAD = "A part can be longer than its stage, if it began while an earlier stage still ran."


def parts_by_stage(
    kinds: Mapping[str, Sequence[str]], stages: Mapping[str, Sequence[str]]
) -> dict[str | None, list[str]]:
    """Both arguments have each row's figures. Under None go the kinds whose stage has no row."""
    parts: dict[str | None, list[str]] = {}
    for kind in kinds:
        if kind not in stages:  # else the stage's row is its row
            home = STAGE_OF_KIND.get(kind)
            parts.setdefault(home if home in stages else None, []).append(kind)
    for stage in STAGES:
        usual = KIND_OF_STAGE.get(stage, "")
        if parts.get(stage) == [usual] and kinds[usual] == stages[stage]:
            del parts[stage]
    return parts
