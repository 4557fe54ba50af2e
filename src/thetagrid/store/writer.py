"""Merging finished cells into a store. The caller holds the lock."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from thetagrid.layout import Layout, positions
from thetagrid.store.arrays import Array, Chunk, split_by_chunk
from thetagrid.store.files import DurableFiles
from thetagrid.store.snapshot import Snapshot


class _Block(NamedTuple):
    """Consecutive replications of one condition."""

    levels: tuple[int, ...]
    rows: range
    inner: Mapping[str, np.ndarray]  # where the condition's labels stand in the store
    values: Mapping[str, np.ndarray]


class Writer:
    """Conditions are numbered by the cross of `factors`, whatever order the store has them in."""

    def __init__(self, snapshot: Snapshot, factors: Mapping[str, np.ndarray]) -> None:
        self._snapshot, self._files = snapshot, DurableFiles(snapshot.path)
        stored = [positions(labels, snapshot.labels[name]) for name, labels in factors.items()]
        crossed = dict(zip(factors, np.meshgrid(*stored, indexing="ij"), strict=True))
        self._levels = tuple(crossed[name].ravel() for name in snapshot.cell_dims[:-1])
        self._blocks: list[_Block] = []
        self.buffered_bytes = 0

    def done(self) -> np.ndarray:
        """By condition and replication, as of the last flush."""
        return np.array(self._snapshot.done[self._levels], ndmin=2)

    def add(
        self, condition: int, replications: range, layout: Layout, values: Mapping[str, np.ndarray]
    ) -> None:
        levels = tuple(int(positions[condition]) for positions in self._levels)
        inner = {dim: positions(labels, self._snapshot.labels[dim]) for dim, labels in layout.labels.items()}
        self._blocks.append(
            _Block(levels, range(replications.start - 1, replications.stop - 1), inner, values)
        )
        self.buffered_bytes += sum(value.nbytes for value in values.values())

    def flush(self) -> None:
        """Results reach the disk before `done` does, so a kill at any point loses only this buffer."""
        if not self._blocks:
            return
        for variable in self._snapshot.variables:
            self._merge(variable.name)
        self._files.sync()
        done, array = self._snapshot.done, self._snapshot.arrays["done"]
        for block in self._blocks:
            done[block.levels][block.rows.start : block.rows.stop] = True
        for chunk in self._by_chunk(array):
            self._files.write(array.path(chunk), array.encode(array.padded(done, chunk)))
        self._files.sync()
        self._blocks, self.buffered_bytes = [], 0

    def _by_chunk(self, array: Array) -> dict[Chunk, list[tuple[_Block, tuple[Any, ...], slice]]]:
        """For each chunk of cells: its blocks, their place in it, and their rows that fall in it."""
        groups = defaultdict(list)
        for block in self._blocks:
            outer = [divmod(level, step) for level, step in zip(block.levels, array.chunks, strict=False)]
            for place, within, rows in _split_rows(block.rows, array.chunks[len(outer)]):
                chunk = (*(pair[0] for pair in outer), place)
                groups[chunk].append((block, (*(pair[1] for pair in outer), within), rows))
        return groups

    def _merge(self, name: str) -> None:
        array = self._snapshot.arrays[name]
        cells = len(self._snapshot.cell_dims)
        for outer, parts in self._by_chunk(array).items():
            exists = self._snapshot.holds_results(array, outer)
            chunks = {
                inner: array.read_chunk(outer + inner).copy() if exists else array.blank()
                for inner in np.ndindex(array.grid[cells:])
            }
            for block, place, rows in parts:
                if name in block.values:
                    indices = [block.inner[dim] for dim in array.dims[cells:]]
                    for inner, within, source in split_by_chunk(indices, array.chunks[cells:]):
                        chunks[inner][place][(slice(None), *within)] = block.values[name][(rows, *source)]
            for inner, values in chunks.items():
                self._files.write(array.path(outer + inner), array.encode(values))


def _split_rows(rows: range, step: int) -> Iterator[tuple[int, slice, slice]]:
    for place in range(rows.start // step, (rows.stop - 1) // step + 1):
        start, stop = max(rows.start, place * step), min(rows.stop, (place + 1) * step)
        yield (
            place,
            slice(start - place * step, stop - place * step),
            slice(start - rows.start, stop - rows.start),
        )
