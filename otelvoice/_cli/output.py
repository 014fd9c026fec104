import sys
from pathlib import Path

from otelvoice._model.encoding import printable
from otelvoice._model.errors import UserError


def say(message: str) -> None:
    """One line of progress, warning or error. Standard output is kept for results."""
    print(f"otelvoice: {printable(message)}", file=sys.stderr, flush=True)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {path}: {error.strerror}") from None
