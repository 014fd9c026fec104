"""What the user, a file's name or the JSON file beside it says about a recording."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from otelvoice._support.errors import UserError

LONGEST_OFFSET_S = 3_600
_LARGEST_JSON = 2**20
_USER, _AGENT = "user|caller|customer|human", "agent|bot|assistant|ai"
_SIDE = re.compile(rf"(?:^|[-_. ])(?:({_USER})|{_AGENT})(?=$|[-_. ])", re.IGNORECASE)


@dataclass(frozen=True)
class RecordingOptions:
    """None is for what the user has not said. The recording is then checked for it."""

    user_channel: int | None = None
    offset_s: float | None = None  # how much later the agent's track began than the caller's

    def __post_init__(self) -> None:
        if not abs(self.offset_s or 0) <= LONGEST_OFFSET_S:
            raise UserError(f"--offset is in seconds, up to {LONGEST_OFFSET_S:,}")

    def for_files(self, paths: Sequence[Path]) -> "RecordingOptions":
        """Of one call from `calls_among`, where two files are already in order."""
        return replace(self, user_channel=0) if len(paths) == 2 else self


class About(msgspec.Struct):
    """The JSON file that otelvoice writes beside each recording that it makes."""

    conversation_id: str
    start_unix_ms: float


def about(recording: Path) -> About | None:
    try:
        with recording.with_suffix(".json").open("rb") as file:
            found = msgspec.json.decode(file.read(_LARGEST_JSON), type=About)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None
    return found if 0 < found.start_unix_ms < 2**43 else None


def is_users_side(file: Path) -> bool | None:
    """By its name. None if that names no side."""
    sides = list(_SIDE.finditer(file.stem))
    return bool(sides[-1][1]) if sides else None


def calls_among(files: Sequence[Path], folder: Path | None) -> list[tuple[str, list[Path]]]:
    """Each with its name. `x-user.wav` and `x-agent.wav` are the two sides of the call `x`."""
    groups: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        sides = list(_SIDE.finditer(file.stem))
        rest = sides and file.stem[: sides[-1].start()] + file.stem[sides[-1].end() :]
        groups[file.parent / str(rest).strip("-_. ") if sides else file].append(file)
    calls = []
    for stem, members in groups.items():
        if len(members) == 2 and sum(bool(is_users_side(file)) for file in members) == 1:
            calls.append((stem, sorted(members, key=lambda file: not is_users_side(file))))
        else:
            calls += [(file.with_suffix(""), [file]) for file in members]
    return [(_name(stem, folder), paths) for stem, paths in calls]


def _name(stem: Path, folder: Path | None) -> str:
    if folder and stem != folder:
        return stem.relative_to(folder).as_posix()
    return stem.absolute().name
