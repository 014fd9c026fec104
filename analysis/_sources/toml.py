"""Users' TOML files: budgets and maps."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from otelvoice._support.errors import UserError
from otelvoice._support.text import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_BYTES = 2**20

T = TypeVar("T")


def load_toml(path: Path, what: str, parse: Callable[[dict[str, Any]], T]) -> T:
    """`parse` raises `ValueError` for what is wrong with the content."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError("it is over the limit of 1 MiB")
        return parse(tomllib.loads("\n".join(decode_text(content).splitlines())))
    except OSError as error:
        raise UserError(f"cannot read the {what} {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"the {what} {path} is not valid TOML: {error}") from None
    except ValueError as error:
        raise UserError(f"the {what} {path}: {error}") from None
