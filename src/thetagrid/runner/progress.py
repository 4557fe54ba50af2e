"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

logger = logging.getLogger("thetagrid")
_SECONDS_BETWEEN_LINES = 10.0


class _Pace:
    def __init__(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        self._at_start, self._started = done, time.monotonic()

    def __str__(self) -> str:
        rate = (self.done - self._at_start) / max(time.monotonic() - self._started, 1e-9)
        text = f"{self.done:,}/{self.total:,} cells"
        if not rate:
            return text
        left = timedelta(seconds=round((self.total - self.done) / rate))
        return f"{text}, {rate:,.{0 if rate >= 100 else 2}f} cells/s, {left} left"


@contextmanager
def progress(done: int, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each count of newly finished cells."""
    pace = _Pace(done, total)
    with (
        _bar(pace)
        if shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        else _lines(pace, shown) as show
    ):

        def advance(cells: int) -> None:
            pace.done += cells
            show()

        yield advance


@contextmanager
def _lines(pace: _Pace, shown: bool) -> Iterator[Callable[[], None]]:
    last = time.monotonic()

    def show() -> None:
        nonlocal last
        if shown and (time.monotonic() - last >= _SECONDS_BETWEEN_LINES or pace.done == pace.total):
            print(pace, file=sys.stderr, flush=True)
            last = time.monotonic()

    yield show


@contextmanager
def _bar(pace: _Pace) -> Iterator[Callable[[], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task(str(pace), total=pace.total, completed=pace.done)
        yield lambda: bar.update(task, completed=pace.done, description=str(pace))
