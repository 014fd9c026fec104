"""Results go to standard output or to a named file, and everything else to standard error.

`--help` loads this module, so numpy and OpenTelemetry are imported only where they are used.
"""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from otelvoice._support.encoding import encode_json, printable
from otelvoice._support.errors import UserError
from otelvoice._support.settings import settings

if TYPE_CHECKING:
    from otelvoice.analysis._views.layout import View

T = TypeVar("T")

# How spans, records and recordings begin.
_DATA = (b'{"resourceSpans"', b'{"format"', b"RIFF", b"fLaC", b"OggS", b"ID3")


def say(message: str) -> None:
    """One line of progress, warning or error."""
    print(f"otelvoice: {printable(message)}", file=sys.stderr, flush=True)


def require_spans() -> None:
    if settings.sdk_is_disabled:
        raise UserError("this measures with spans, and OTEL_SDK_DISABLED switches them off")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {path}: {error.strerror}") from None


def as_json(result: object) -> bytes:
    return msgspec.json.format(encode_json(result)) + b"\n"


def show(result: T, view: Callable[[T], "View"], in_json: bool = False) -> None:
    if in_json:
        sys.stdout.buffer.write(as_json(result))
    else:
        from otelvoice.analysis._views.terminal import render

        print(render(view(result), sys.stdout))


def write_file(path: Path, content: bytes, inputs: Sequence[str | Path]) -> None:
    try:
        if path.is_file():
            with path.open("rb") as existing:
                is_data = existing.read(32).startswith(_DATA)
            if is_data or any(os.path.exists(i) and os.path.samefile(i, path) for i in inputs):
                raise UserError(f"{path} holds spans, records or other input: name another file")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    say(f"wrote {path}")
