"""Merging finished cells into a store. The caller holds the lock."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from thetagrid.store.arrays import Array, Chunk
from thetagrid.store.columns import columns_of
from thetagrid.store.failures import read_failures, write_failures
from thetagrid.store.files import DurableFiles
from thetagrid.store.snapshot import Snapshot

Cells = tuple[Any, ...]  # arrays of positions along each factor, and along the replications


class Writer:
    """Conditions are numbered by the cross of `factors`, whatever order the store has them in.

    Replications count from 1. Nothing reaches the disk before `flush`.
    """

    def __init__(self, snapshot: Snapshot, factors: Mapping[str, np.ndarray]) -> None:
        self._snapshot, self._files = snapshot, DurableFiles(snapshot.path)
        self.layout = snapshot.layout
        self._places = snapshot.places(factors)
        self._failures = read_failures(snapshot)
        self._blocks: list[tuple[np.ndarray, np.ndarray]] = []  # flat positions in `done`, and their rows
        self._failures_changed = self._planned_changed = False
        self.buffered_bytes = 0

    def done(self) -> np.ndarray:
        """By condition and replication, as of the last flush."""
        return self._snapshot.done.reshape(len(self._places), -1)[self._places]

    def planned(self) -> np.ndarray:
        return self._snapshot.planned.ravel()[self._places]

    def highest_done(self) -> np.ndarray:
        return self._snapshot.highest_done().ravel()[self._places]

    def _levels(self, condition: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self._places[condition], self._snapshot.planned.shape)))

    def read(self, name: str, condition: int, replications: range) -> np.ndarray:
        """One variable's columns of rows that were flushed."""
        cells = [*(np.array([level]) for level in self._levels(condition)), np.array(replications) - 1]
        inner = [np.arange(size) for size in self._snapshot.arrays[name].shape[len(cells) :]]
        return self._snapshot.read(name, cells + inner).reshape(len(replications), -1)

    def plan(self, condition: int, replications: int) -> None:
        if self._snapshot.planned[self._levels(condition)] != replications:
            self._snapshot.planned[self._levels(condition)] = replications
            self._planned_changed = True

    def add(self, condition: int, replications: range, rows: np.ndarray) -> None:
        before = self._places[condition] * self._snapshot.done.shape[-1] - 1
        self._blocks.append((np.arange(before + replications.start, before + replications.stop), rows))
        self.buffered_bytes += rows.nbytes

    def fail(self, condition: int, replications: range, error: str) -> None:
        levels = self._levels(condition)
        self._failures |= {(*levels, replication - 1): error for replication in replications}
        self._failures_changed = True

    def flush(self) -> None:
        """`done` reaches the disk last, so a kill at any point loses only the buffer."""
        snapshot = self._snapshot
        if self._failures_changed:
            write_failures(self._files, snapshot.path, self._failures)
        if self._planned_changed:
            snapshot.arrays["planned"].write(self._files, snapshot.planned)
        self._failures_changed = self._planned_changed = False
        if self._blocks:
            flat = np.concatenate([positions for positions, _ in self._blocks])
            cells = np.unravel_index(flat, snapshot.done.shape)
            self._merge_rows(cells)
            self._files.sync()
            snapshot.done[cells] = True
            done = snapshot.arrays["done"]
            done.write(self._files, snapshot.done, [chunk for chunk, _, _ in _by_chunk(cells, done)])
            self._blocks, self.buffered_bytes = [], 0
        self._files.sync()

    def _merge_rows(self, cells: Cells) -> None:
        groups: dict[Chunk, list[tuple[Chunk, Cells, np.ndarray]]] = {}  # most variables are chunked alike
        for name, columns in columns_of(self.layout).items():
            array = self._snapshot.arrays[name]
            steps, inner_grid = array.chunks[: len(cells)], array.grid[len(cells) :]
            if steps not in groups:
                groups[steps] = list(_by_chunk(cells, array))
            values = np.concatenate([rows[:, columns] for _, rows in self._blocks])
            values = values.reshape(len(values), *array.shape[len(cells) :])
            for outer, within, members in groups[steps]:
                exists = self._snapshot.holds_results(array, outer)
                for inner in np.ndindex(inner_grid):
                    path = array.path(outer + inner)
                    chunk = array.read_file(path).copy() if exists else array.blank()
                    source: Cells = (members, *array.region(outer + inner)[len(cells) :])
                    part = values[source]
                    chunk[(*within, *map(slice, part.shape[1:]))] = part
                    self._files.write(path, array.encode(chunk))


def _by_chunk(cells: Cells, array: Array) -> Iterator[tuple[Chunk, Cells, np.ndarray]]:
    """Each chunk that the cells meet, their positions within it, and which of the cells those are."""
    outer, within = zip(*map(np.divmod, cells, array.chunks), strict=True)
    owner = np.ravel_multi_index(outer, array.grid[: len(cells)])
    order = np.argsort(owner, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(owner[order])) + 1):
        chunk = tuple(int(places[members[0]]) for places in outer)
        yield chunk, tuple(places[members] for places in within), members
