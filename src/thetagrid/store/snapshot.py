"""A store as of its last commit."""

import json
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from thetagrid.errors import DamagedStoreError, InputError
from thetagrid.layout import Layout, Variable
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
            self.cell_dims = self.arrays["done"].dims
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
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
