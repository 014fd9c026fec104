import sys

from otelvoice._model.encoding import printable


def say(message: str) -> None:
    """One line of progress, warning or error. Standard output is kept for results."""
    print(f"otelvoice: {printable(message)}", file=sys.stderr, flush=True)
