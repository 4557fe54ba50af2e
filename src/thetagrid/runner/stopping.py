"""Signals and the time limit, turned into a request to stop that the run honours when it is safe to."""

import math
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from thetagrid.errors import InputError, ThetagridError

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds_in(duration: float | str) -> float:
    """Of a number of seconds, or text such as 90m, 1.5h, 2:30:00 or, as SLURM writes days, 1-12:00:00."""
    text, seconds = str(duration).strip().lower(), 0.0
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([smhd]?)", text):
        seconds = float(match[1]) * _UNITS[match[2]]
    elif match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        seconds = sum(
            int(count) * _UNITS[unit] for count, unit in zip(match.groups("0"), "dhms", strict=True)
        )
    if seconds <= 0:
        raise InputError(f"--max-time {duration}: write a time such as 45s, 90m, 1.5h or 02:30:00.")
    return seconds


class _Interruption(BaseException):
    pass


class Stop:
    """While entered, a signal interrupts the main thread, unless it is deferred. A second one always does.

    Other libraries' errors that then end the block are dropped: they turn an interruption into all sorts.
    """

    def __init__(self, max_time: float | str | None = None) -> None:
        self._deadline = math.inf if max_time is None else time.monotonic() + seconds_in(max_time)
        self.signal: signal.Signals | None = None
        self._deferred = False

    def __bool__(self) -> bool:
        return self.signal is not None or time.monotonic() > self._deadline

    def __enter__(self) -> "Stop":
        caught = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            caught.append(signal.SIGHUP)
        is_main = threading.current_thread() is threading.main_thread()
        self._handlers = {number: signal.signal(number, self._note) for number in caught if is_main}
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        return self.signal is not None and not isinstance(error, ThetagridError)

    def _note(self, number: int, _: object) -> None:
        # Supervisors signal both a process and its group, so only Ctrl-C counts as insisting.
        first, self.signal = self.signal is None, signal.Signals(number)
        if (first and not self._deferred) or (not first and number == signal.SIGINT):
            raise _Interruption

    @contextmanager
    def deferring(self, deferred: bool = True) -> Iterator[None]:
        before, self._deferred = self._deferred, deferred
        try:
            yield
        finally:
            self._deferred = before

    def pass_on(self) -> None:
        """End the program as the signal would have."""
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal is not None:
            raise SystemExit(128 + self.signal)
