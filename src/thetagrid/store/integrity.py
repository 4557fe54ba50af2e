"""Finding damage in a store, and setting the store up to be made whole."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thetagrid.errors import DamagedStoreError
from thetagrid.store.arrays import Array, Chunk
from thetagrid.store.failures import failures_path, read_record
from thetagrid.store.files import DurableFiles
from thetagrid.store.snapshot import Snapshot


class Damage(NamedTuple):
    path: Path
    problem: str  # "missing" or "corrupt"
    cells: int = 0  # that must be computed again
    repairable: bool = True


def _problem(array: Array, path: Path) -> str:
    try:
        array.read_file(path)
    except DamagedStoreError:
        return "corrupt" if path.exists() else "missing"
    return ""


class Inspection:
    """Reads every chunk that should exist. The snapshot's `done` is left as a repair would write it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._good_copies: dict[Path, Path] = {}
        self._worthless: list[Path] = []
        self._planned_damage = [damage for _, damage in self._damaged(snapshot.arrays["planned"])]
        self.found = [
            *self._planned_damage,
            *self._copies(),
            *self._done(),
            *self._results(),
            *self._record(),
        ]

    def _damaged(
        self, array: Array, should_exist: Callable[[Chunk], bool] = lambda chunk: True
    ) -> Iterator[tuple[Chunk, Damage]]:
        for chunk in filter(should_exist, np.ndindex(array.grid)):
            if problem := _problem(array, array.path(chunk)):
                yield chunk, Damage(array.path(chunk), problem)

    def _copies(self) -> Iterator[Damage]:
        for name, array in self._snapshot.arrays.items():
            for chunk in np.ndindex(array.grid) if array.dims == (name.rpartition("/")[2],) else ():
                pair = array.path(chunk), array.spare_path(chunk)
                for path, other in (pair, pair[::-1]):
                    if problem := _problem(array, path):
                        if repairable := not _problem(array, other):
                            self._good_copies[path] = other
                        yield Damage(path, problem, repairable=repairable)

    def _done(self) -> Iterator[Damage]:
        array = self._snapshot.arrays["done"]
        lost = dict(self._damaged(array))
        self._snapshot.done = done = array.read(exists=lambda chunk: chunk not in lost)
        for chunk, damage in lost.items():
            yield damage._replace(cells=done[array.region(chunk)].size)

    def _results(self) -> Iterator[Damage]:
        snapshot, spoilt = self._snapshot, []
        for variable in snapshot.variables:
            array = snapshot.arrays[variable.name]
            for chunk, damage in self._damaged(array, partial(snapshot.holds_results, array)):
                spoilt.append(snapshot.done[array.region(chunk[: snapshot.done.ndim])])
                self._worthless.append(damage.path)
                yield damage._replace(cells=int(spoilt[-1].sum()))
        for cells in spoilt:
            cells[...] = False

    def _record(self) -> Iterator[Damage]:
        try:
            read_record(self._snapshot.path)
        except DamagedStoreError:
            self._worthless.append(path := failures_path(self._snapshot.path))
            yield Damage(path, "corrupt")

    def repair(self, planned: Callable[[], np.ndarray]) -> None:
        """The caller holds the lock. `planned` is called only if that array is damaged."""
        snapshot, files = self._snapshot, DurableFiles(self._snapshot.path)
        for path, other in self._good_copies.items():
            files.write(path, other.read_bytes())
        snapshot.arrays["done"].write(files, snapshot.done)
        files.sync()
        for path in self._worthless:
            path.unlink(missing_ok=True)
        if self._planned_damage:
            snapshot.arrays["planned"].write(files, planned())
            files.sync()
