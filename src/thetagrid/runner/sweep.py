"""Computing the cells that a store lacks."""

import pickle
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from thetagrid.experiment.experiment import Experiment
from thetagrid.runner.plan import Plan
from thetagrid.runner.progress import progress
from thetagrid.runner.tasks import Outcome, Piece, Workshop
from thetagrid.store.writer import Writer

if TYPE_CHECKING:
    from distributed import Client, Future

# Starting workers takes a few seconds, which less work than this would not repay.
_WORTH_A_CLUSTER_SECONDS = 8.0
_TASK_SECONDS = 1.0
_TASKS_PER_THREAD = 3
_SECONDS_BETWEEN_FLUSHES = 2.0
_MOST_BUFFERED_BYTES = 2**26

_workshops: dict[bytes, Workshop] = {}


def _compute_remotely(experiment: bytes, pieces: list[Piece]) -> list[Outcome]:
    if experiment not in _workshops:
        _workshops.clear()
        _workshops[experiment] = Workshop(pickle.loads(experiment))
    return _workshops[experiment].compute(pieces)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C sets the event, and is raised after the block. A second one is raised at once."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, before)
    if interrupted.is_set():
        raise KeyboardInterrupt


class _Sweep:
    def __init__(
        self,
        experiment: Experiment,
        writer: Writer,
        done: np.ndarray,
        advance: Callable[[int], None],
        interrupted: threading.Event,
    ) -> None:
        self.experiment, self.writer, self.advance, self.interrupted = (
            experiment,
            writer,
            advance,
            interrupted,
        )
        guesses = [
            c.design.seconds_per_cell(experiment.inputs, experiment.seed) for c in experiment.conditions
        ]
        self.plan = Plan(done, np.array(guesses), experiment.layout.bytes_per_cell)
        self._flushed = time.monotonic()

    def _accept(self, outcomes: list[Outcome]) -> None:
        for (condition, replications), values, _ in outcomes:
            self.writer.add(condition, replications, self.experiment.layout_of(condition), values)
            self.advance(len(replications))
        self.plan.learn(outcomes)

    def _flush_if_due(self) -> None:
        overdue = time.monotonic() - self._flushed > _SECONDS_BETWEEN_FLUSHES
        if overdue or self.writer.buffered_bytes > _MOST_BUFFERED_BYTES:
            self.writer.flush()
            self._flushed = time.monotonic()

    def here(self, while_under_seconds: float) -> None:
        workshop, seconds = Workshop(self.experiment), 0.05
        while self.plan and self.plan.seconds_left < while_under_seconds and not self.interrupted.is_set():
            self._accept(workshop.compute(self.plan.take(seconds)))
            self._flush_if_due()
            seconds = min(2 * seconds, _TASK_SECONDS / 2)

    def on(self, client: "Client") -> None:
        # A task's result, unlike scattered data, is made again if the workers that hold it die.
        shared = client.submit(bytes, pickle.dumps(self.experiment), pure=False)
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        running: set[Future] = set()
        seconds, threads, counted = 0.1, 1, 0.0
        while (self.plan or running) and not self.interrupted.is_set():
            if time.monotonic() - counted > 2:
                threads, counted = max(sum(client.nthreads().values()), 1), time.monotonic()
            while self.plan and len(running) < _TASKS_PER_THREAD * threads:
                share = max(self.plan.seconds_left / (_TASKS_PER_THREAD * threads), 0.05)
                future = client.submit(
                    _compute_remotely, shared, self.plan.take(min(seconds, share)), pure=False
                )
                running.add(future)
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=0.2)
            except queue.Empty:
                pass
            else:
                running.remove(future)
                if not self.interrupted.is_set():
                    self._accept(future.result())
                seconds = min(1.5 * seconds, _TASK_SECONDS)
            self._flush_if_due()


def sweep(
    experiment: Experiment, writer: Writer, workers: int | None, scheduler: str | None, show_progress: bool
) -> int:
    """Returns the number of cells computed."""
    done = writer.done()[:, : experiment.replications]
    if done.all():
        return 0
    with _deferred_interrupt() as interrupted, progress(int(done.sum()), done.size, show_progress) as advance:
        work = _Sweep(experiment, writer, done, advance, interrupted)
        try:
            if workers is None and scheduler is None:
                from dask.system import CPU_COUNT

                workers = CPU_COUNT
                work.here(_WORTH_A_CLUSTER_SECONDS if workers > 1 else np.inf)
            if work.plan and not interrupted.is_set():
                from thetagrid.runner.cluster import local_client, remote_client

                with remote_client(scheduler) if scheduler else local_client(workers or 1) as client:
                    work.on(client)
        finally:
            writer.flush()
    return int((~done).sum())
