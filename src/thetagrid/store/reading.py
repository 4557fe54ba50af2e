"""A store as a lazy xarray Dataset."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from thetagrid.store.snapshot import Snapshot, StoreLike


class _LazyVariable(BackendArray):
    def __init__(self, snapshot: Snapshot, name: str, orders: list[np.ndarray]) -> None:
        self.snapshot, self.name, self.orders = snapshot, name, orders
        self.shape, self.dtype = tuple(map(len, orders)), np.dtype(float)

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        indices = [order[part] for order, part in zip(self.orders, key, strict=True)]
        values = self.snapshot.read(self.name, [np.atleast_1d(index) for index in indices])
        return values.reshape([len(index) for index in indices if np.ndim(index)])


def open_store(store: StoreLike) -> xr.Dataset:
    """A store's results, read on demand.

    Unlike `xarray.open_zarr`, this sorts numeric levels, gives NaN for cells that are not done, and
    raises `DamagedStoreError` for a lost chunk. It is safe while a run is writing.
    """
    snapshot = Snapshot(store)
    orders = {
        dim: np.arange(len(labels)) if labels.dtype == object else labels.argsort(kind="stable")
        for dim, labels in snapshot.labels.items()
    }
    # Room beyond this is for a precision target's cap, or for replications that are no longer wanted.
    used = max(snapshot.highest_done().max(), snapshot.planned.max())
    orders["replication"] = orders["replication"][:used]

    def variable(name: str, values: Any) -> xr.Variable:
        array = snapshot.arrays[name]
        encoding = {"preferred_chunks": dict(zip(array.dims, array.chunks, strict=True))}
        return xr.Variable(array.dims, values, array.metadata["attributes"], encoding)

    results = {"done": variable("done", snapshot.done[np.ix_(*(orders[dim] for dim in snapshot.cell_dims))])}
    for name in (each.name for each in snapshot.variables):
        lazy = _LazyVariable(snapshot, name, [orders[dim] for dim in snapshot.arrays[name].dims])
        results[name] = variable(name, indexing.LazilyIndexedArray(lazy))
    coordinates = {dim: variable(dim, labels[orders[dim]]) for dim, labels in snapshot.labels.items()}
    planned = snapshot.planned[np.ix_(*(orders[dim] for dim in snapshot.cell_dims[:-1]))]
    coordinates["planned"] = variable("planned", planned)
    attributes = {name: value for name, value in snapshot.attributes.items() if name != "coordinates"}
    dataset = xr.Dataset(results, coordinates, attributes)
    dataset.encoding["source"] = str(snapshot.path)
    return dataset
