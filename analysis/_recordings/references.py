"""`refs.tsv`: where the speech in each file truly starts and ends."""

import csv
import math
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from otelvoice._support.errors import UserError
from otelvoice._support.text import decode_text
from otelvoice.analysis._recordings import AUDIO_SUFFIXES

_MOST_BYTES = 64 * 2**20
_COLUMNS = "name, text, speech start (s) and speech end (s)"


@dataclass(frozen=True)
class Reference:
    name: str
    text: str
    start_s: float
    end_s: float


class References:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_name: dict[str, Reference] = {}
        lines = _lines(path)
        separator = max("\t;|,", key=lambda s: sum(bool(_parse(line, s)) for line in lines[:50]))
        for number, line in enumerate(lines, 1):
            found = _parse(line, separator)
            if found is None:
                cells = line.rstrip(f' "{separator}').split(separator)
                is_heading = not self._by_name and (len(cells) < 3 or not cells[-1][-1:].isdigit())
                if line.count('"') % 2 and len(cells) > 1:
                    raise UserError(
                        f"{path}: line {number} opens a quotation that it does not close: "
                        "keep each row on one line"
                    )
                if line.strip(f' "{separator}') and not is_heading:
                    raise UserError(f"{path}: line {number} must have {_COLUMNS}")
            elif not 0 <= found.start_s < found.end_s < math.inf:
                raise UserError(f"{path}: line {number}: speech must start before it ends")
            elif self._by_name.setdefault(_key(found.name), found) != found:
                raise UserError(f"{path}: line {number} gives {found.name} a second time")
        if not self._by_name:
            raise UserError(f"{path} has no row of {_COLUMNS}")

    def of(self, file: Path, seconds: float) -> Reference:
        found = self._by_name.get(_key(file.name))
        if found is None:
            raise UserError(f"{self._path} has no row for {file.stem}")
        if found.end_s > seconds + 0.01:
            raise UserError(
                f"{self._path} ends the speech of {found.name} at {found.end_s:g} s, but the file "
                f"lasts {seconds:.2f} s. The times must be in seconds"
            )
        return found


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise UserError(f"{path} is over the limit of {_MOST_BYTES // 2**20} MiB")
    return decode_text(content).replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _parse(line: str, separator: str) -> Reference | None:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if len(cells) < 4:  # perhaps the text opens a quotation, and never closes it
            cells = line.split(separator)
        while cells and not cells[-1].strip():
            cells.pop()
        name, *text, start, end = cells
        start_s, end_s = (float(cell.replace(",", ".")) for cell in (start, end))
    except (ValueError, csv.Error):
        return None
    return Reference(name.strip(), separator.join(text).strip(), start_s, end_s)


def _key(name: str) -> str:
    file = Path(unicodedata.normalize("NFC", name).replace("\\", "/").lower())
    return file.stem if file.suffix in AUDIO_SUFFIXES else file.name
