"""Writing blocks of values into a variable's chunks. Saving, growing and merging all do it this way."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from thetagrid.store.arrays import Array, Chunk, Index, compress, cross, split
from thetagrid.store.ledger import Checksums, checksum
from thetagrid.store.storage import Storage

# Beyond this, two computations of a number differ by more than rounding.
# Between machines and releases. A calibration on few people can magnify rounding ten million times.
TOLERANCE: dict[str, Any] = {"rtol": 1e-7, "atol": 1e-7}


class Cells:
    """Some conditions, by their flat position in the store, at a run of replications counted from 0."""

    def __init__(self, conditions: np.ndarray, replications: range) -> None:
        self.conditions, self.replications = conditions, replications
        self._splits: dict[Chunk, list[tuple[Chunk, list[Index], list[Index]]]] = {}

    def split(self, array: Array) -> list[tuple[Chunk, list[Index], list[Index]]]:
        """Each chunk that they meet, where in it, and which of the cells. Most variables are alike."""
        if (steps := array.chunks[: array.cell_rank]) not in self._splits:
            self._splits[steps] = [
                ((*outer, at), [within, band], [members, part])
                for outer, within, members in array.split_conditions(self.conditions)
                for at, band, part in split(self.replications, steps[-1])
            ]
        return self._splits[steps]


class Positions:
    """Along one inner dimension of the store."""

    def __init__(self, positions: np.ndarray) -> None:
        self._positions = positions
        self._splits: dict[int, list[tuple[int, Index, Index]]] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def split(self, step: int) -> list[tuple[int, Index, Index]]:
        if step not in self._splits:
            self._splits[step] = split(self._positions, step)
        return self._splits[step]


class Block(NamedTuple):
    cells: Cells
    inner: Sequence[Positions]
    load: Callable[[], np.ndarray]  # by condition, replication and inner position
    whole: Callable[[], tuple[bytes, Checksums] | None] | None = None  # its file, if it is one whole chunk


class Part(NamedTuple):
    """What one block has for one chunk."""

    block: Block
    within: list[Index]
    source: list[Index]


class Conflict(NamedTuple):
    """Two computations of a cell's variable disagree."""

    variable: str
    condition: int
    replication: int  # from 0
    values: tuple[float, float]


def parts_by_chunk(array: Array, blocks: Iterable[Block]) -> dict[Chunk, list[Part]]:
    parts: dict[Chunk, list[Part]] = {}
    steps = array.chunks[array.cell_rank :]
    for block in blocks:
        for inner in itertools.product(*map(Positions.split, block.inner, steps, strict=True)):
            at, within, source = zip(*inner, strict=True) if inner else ((), (), ())
            for chunk, cells_within, cells in block.cells.split(array):
                parts.setdefault(chunk + at, []).append(
                    Part(block, [*cells_within, *within], [*cells, *source])
                )
    return parts


def _conflicts(
    name: str, part: Part, old: np.ndarray, new: np.ndarray, both: np.ndarray
) -> Iterator[Conflict]:
    """The first of each condition."""
    if not (differ := both & (old != new)).any():
        return
    differ &= ~np.isclose(old, new, **TOLERANCE, equal_nan=True)
    cells, band = part.block.cells, part.source[1]
    for row in np.flatnonzero(differ.reshape(len(differ), -1).any(1)).tolist():
        at = (row, *np.argwhere(differ[row])[0].tolist())
        replication = cells.replications[band][at[1]]  # type: ignore[index]
        yield Conflict(name, int(cells.conditions[part.source[0]][row]), replication, (old[at], new[at]))


def paste(array: Array, values: np.ndarray, parts: Sequence[Part], held: np.ndarray | None) -> list[Conflict]:
    """Fill what a chunk lacks, and compare the rest. It has what `held` says, or else what is not NaN."""
    values = array.by_condition(values)
    conflicts: list[Conflict] = []
    held = None if held is None else array.by_condition(held)
    for number, part in enumerate(parts):
        target, new = cross(part.within), part.block.load()[cross(part.source)]
        taken: Any
        if held is None:
            taken = ~np.isnan(values[target]) if number else np.False_
        elif (taken := held[cross(part.within[:2])].any()).item():
            taken = np.broadcast_to(held, values.shape)[target]
        if taken.any():
            old = values[target]
            conflicts += _conflicts(
                array.name, part, old, new, taken & ~np.isnan(new) if held is None else taken
            )
            new = np.where(taken, old, new)
        values[target] = new
    return conflicts


def put_chunk(
    storage: Storage,
    array: Array,
    chunk: Chunk,
    values: np.ndarray,
    before: Checksums | None = None,
    unseen: bool = False,
) -> Checksums | None:
    """A chunk that is unchanged is not written, nor is a new one with nothing in it."""
    of_values = checksum(values)
    if not before and np.isnan(values).all():
        return None
    # The file could hold more than the ledger lists, from a writer that died.
    if (
        before
        and of_values == before.values
        and checksum(storage.get(array.key(chunk)) or b"") == before.file
    ):
        return before
    storage.put(array.key(chunk), file := compress(values), unseen)
    return Checksums(checksum(file), of_values)
