"""A view is sections of sentences and tables. `terminal`, `markdown` and `html` lay it out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["bold", "dim", "good", "bad", "warn"]
Cell = str | tuple[str, Tone]  # a sentence, or what one cell of a table holds


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    align: str  # a `<` or a `>` for each column

    def __bool__(self) -> bool:
        return bool(self.rows)


View = list[Table | Sequence[Cell]]  # an empty section is left out


def text_and_tone(cell: Cell) -> tuple[str, Tone | None]:
    return (cell, None) if isinstance(cell, str) else cell
