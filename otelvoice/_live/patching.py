"""Wraps a framework's functions, in a way that can be undone."""

import re
from collections.abc import Callable
from typing import Any

import wrapt

Wrapper = Callable[[Any, Any, Any, Any], Any]  # as in wrapt: function, instance, args and kwargs


class Patches:
    def __init__(self) -> None:
        self._originals: dict[tuple[Any, str], Any] = {}

    def wrap(self, owner: Any, name: str, wrapper: Wrapper) -> None:
        """Only the first wrapper of each function counts."""
        if (owner, name) not in self._originals:
            self._originals[owner, name] = vars(owner).get(name)
            wrapt.wrap_function_wrapper(owner, name, wrapper)

    def undo(self) -> None:
        while self._originals:
            (owner, name), original = self._originals.popitem()
            delattr(owner, name) if original is None else setattr(owner, name, original)


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
