"""The most that an input file may hold."""

import math
from pathlib import Path

import psutil

from thetagrid.errors import InputError

MOST_BYTES = 1_000_000_000
MOST_WORKBOOK_CELLS = 50_000_000
MOST_ITEMS = 100_000
MOST_COLUMNS = MOST_ITEMS + 1_000
MOST_CATEGORIES = 100  # responses are int8
MOST_EXAMINEES = 10_000_000
MOST_RESPONSES = 1_000_000_000
LARGEST_PARAMETER = 1e6
BYTES_ALWAYS_FREE = 3e7  # asking takes longer than a small job can spare

_CONTAINER_LIMITS = [Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")]


def require_within(place: str, count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"{place}: {count:,} {what}, and the limit is {most:,}.")


def room_in_process() -> float:
    """Under `ulimit`, on systems that have it."""
    process, room = psutil.Process(), math.inf
    for limit, taken in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")) if hasattr(process, "rlimit") else ():
        if (most := process.rlimit(getattr(psutil, limit))[0]) != psutil.RLIM_INFINITY:
            room = min(room, most - getattr(process.memory_info(), taken, 0))
    return room


def room_on_machine() -> float:
    """For all processes together, in the container if there is one."""
    stated = (file.read_text().strip() for file in _CONTAINER_LIMITS if file.exists())
    taken = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(int(text) - taken for text in stated if text.isdigit())])


def free_memory() -> float:
    """The bytes that this process may still use."""
    return max(min(room_on_machine(), room_in_process()), 0)


def require_memory(place: str, needed: int) -> None:
    if needed > BYTES_ALWAYS_FREE and needed > (free := free_memory()):
        raise InputError(
            f"{place}: this would take about {needed / 1e6:,.0f} MB of memory, and {free / 1e6:,.0f} MB "
            "are free. Split the file, or allow more memory."
        )
