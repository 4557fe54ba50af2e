"""A store as of its last commit."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from thetagrid.errors import DamagedStoreError, InputError
from thetagrid.layout import Layout, Variable, positions
from thetagrid.store.arrays import Array, Chunk

FORMAT = 1
DOCUMENT = "zarr.json"
StoreLike = str | os.PathLike[str]


class Snapshot:
    """Everything is described by the root document, which a commit replaces in one rename."""

    def __init__(self, path: StoreLike) -> None:
        self.path = Path(path)
        if not (self.path / DOCUMENT).is_file():
            cause = "is not a thetagrid store" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {cause}.")
        try:
            root = json.loads((self.path / DOCUMENT).read_bytes())
            self.attributes: dict[str, Any] = root.get("attributes", {})
            self._check_format()
            nodes = root["consolidated_metadata"]["metadata"]
            self.arrays = {
                name: Array(self.path / name, node)
                for name, node in nodes.items()
                if node["node_type"] == "array"
            }
            self.cell_dims = (*self.arrays["planned"].dims, self.arrays["done"].dims[-1])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, IndexError):
            raise DamagedStoreError(f"{self.path / DOCUMENT}: the store's description is corrupt.") from None

    def _check_format(self) -> None:
        version = self.attributes.get("thetagrid_format")
        if version is None:
            raise InputError(f"{self.path} is not a thetagrid store.")
        if version > FORMAT:
            raise InputError(f"{self.path} has format {version}, from a later thetagrid. Upgrade to read it.")

    @cached_property
    def done(self) -> np.ndarray:
        return self.arrays["done"].read()

    @cached_property
    def planned(self) -> np.ndarray:
        """The replications wanted for each condition. A run that is growing the store may be ahead of us."""
        return np.array(self.arrays["planned"].read().clip(max=self.arrays["done"].shape[-1]))

    def missing(self) -> np.ndarray:
        """The cells that are wanted and not done."""
        return ~self.done & (np.arange(self.done.shape[-1]) < self.planned[..., None])

    def places(self, factors: Mapping[str, np.ndarray]) -> np.ndarray:
        """Each condition's flat position in the store, for conditions in the order that these factors cross.

        It is -1 where the store lacks one of the levels.
        """
        stored = [positions(labels, self.labels[name]) for name, labels in factors.items()]
        crossed = dict(zip(factors, np.meshgrid(*stored, indexing="ij"), strict=True))
        places = np.zeros(math.prod(map(len, stored)), dtype=np.int64)
        for name in self.cell_dims[:-1]:
            level = crossed[name].ravel()
            places = np.where((places < 0) | (level < 0), -1, places * len(self.labels[name]) + level)
        return places

    def highest_done(self) -> np.ndarray:
        """Each condition's last finished replication, or 0."""
        return np.where(self.done.any(-1), self.done.shape[-1] - self.done[..., ::-1].argmax(-1), 0)

    @cached_property
    def labels(self) -> dict[str, np.ndarray]:
        """Along every dimension, in the order stored."""
        return {name: array.read() for name, array in self.arrays.items() if array.dims == (name,)}

    @property
    def variables(self) -> tuple[Variable, ...]:
        cells = len(self.cell_dims)
        return tuple(
            Variable(name, attributes["long_name"], array.dims[cells:], attributes.get("pooling", ""))
            for name, array in self.arrays.items()
            for attributes in [array.metadata["attributes"]]
            if array.dims[:cells] == self.cell_dims and array.dtype == float
        )

    @property
    def layout(self) -> Layout:
        inner = {dim: labels for dim, labels in self.labels.items() if dim not in self.cell_dims}
        return Layout(self.variables, inner)

    def input_files(self) -> dict[str, bytes]:
        stored = json.loads(self.attributes["inputs"])
        return {name: self.arrays[f"inputs/{key}"].read().tobytes() for name, key in stored.items()}

    def holds_results(self, array: Array, chunk: Chunk) -> bool:
        """Whether a chunk covers a done cell. Exactly those chunks must exist."""
        return bool(self.done[array.region(chunk[: len(self.cell_dims)])].any())

    def read(self, name: str, indices: Sequence[np.ndarray]) -> np.ndarray:
        """A variable at the cross of these positions, NaN where the cell is not done."""
        array, done = self.arrays[name], self.done
        values = array.read(indices, lambda chunk: self.holds_results(array, chunk))
        values[~done[np.ix_(*indices[: done.ndim])]] = np.nan
        return values
