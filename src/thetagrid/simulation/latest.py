"""A cache for prepared conditions and their tables, whose size follows from theirs."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")
_BYTES_KEPT = 5e8


def room_for(bytes_each: float, most: int) -> int:
    """How many values of this size to keep."""
    return int(max(min(_BYTES_KEPT // bytes_each, most), 1))


class Latest:
    """The most recently used values. Unlike `functools.lru_cache`, it takes its size with each."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def fetch(self, key: Hashable, make: Callable[[], Value], room: int) -> Value:
        self._values[key] = value = self._values.pop(key) if key in self._values else make()
        while len(self._values) > room:
            del self._values[next(iter(self._values))]
        return value
