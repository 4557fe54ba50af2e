"""Creating a store and making room in it. Until the root document is replaced, readers see no change."""

import glob
import hashlib
import json
import math
import shutil
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from thetagrid.layout import Layout, Variable, extended
from thetagrid.store.arrays import Array, array_metadata
from thetagrid.store.files import DurableFiles, sync_folder
from thetagrid.store.snapshot import DOCUMENT, FORMAT, Snapshot

_VALUES_PER_CHUNK = 2**18
_CELLS_PER_CHUNK = 2**14
_DONE_PER_CHUNK = 2**20
_LABELS_PER_CHUNK = 2**14
_INPUT_BYTES_PER_CHUNK = 2**24
_LONG_NAMES = {
    "replication": "Replication",
    "theta": "True θ",
    "length": "Test length",
    "item": "Item",
    "reason": "Reason for stopping",
    "person": "Examinee",
}


@dataclass(frozen=True)
class Contents:
    """What a run needs its store to hold."""

    factors: Mapping[str, np.ndarray]
    replications: int
    layout: Layout
    attributes: Mapping[str, Any]
    input_files: Mapping[str, bytes]


def _fill(sizes: Sequence[int], room: int) -> list[int]:
    """A chunk shape of at most `room` values that takes whole dimensions from the last one back."""
    shape: list[int] = []
    for size in reversed(sizes):
        shape.insert(0, math.ceil(size / math.ceil(size / max(room // math.prod(shape), 1))))
    return shape


def _chunk_shape(cells: Sequence[int], inner: Sequence[int], most_cells: int) -> list[int]:
    """Room is left for levels and replications to come, because a chunk's shape can never change."""
    within = _fill(inner, _VALUES_PER_CHUNK)
    room = min(most_cells, _VALUES_PER_CHUNK // math.prod(within)) if inner else most_cells
    replications = max(cells[-1], min(1024, most_cells // (16 * math.prod(cells[:-1]))), 16)
    return _fill([*cells[:-1], replications], room) + within


def _group(attributes: Mapping[str, Any], **more: Any) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": dict(attributes), **more}


class _Growth:
    def __init__(self, root: Path, old: Snapshot | None, contents: Contents) -> None:
        self.root, self.old, self.contents = root, old, contents
        self.files = DurableFiles(root)
        self.nodes: dict[str, Mapping[str, Any]] = {}
        self.old_arrays = old.arrays if old else {}
        self.old_labels = old.labels if old else {}
        self.cell_dims = old.cell_dims if old else (*contents.factors, "replication")
        self.layout = old.layout | contents.layout if old else contents.layout
        wanted = {**contents.factors, "replication": np.arange(1, contents.replications + 1)}
        self.labels = {
            dim: extended(self.old_labels.get(dim, wanted[dim]), wanted[dim]) for dim in self.cell_dims
        }
        self.labels |= self.layout.labels

    def commit(self) -> None:
        self._add_cells("done", (), bool, {"long_name": "Whether the cell is finished"}, _DONE_PER_CHUNK)
        for dim, labels in self.labels.items():
            changed = len(labels) != len(self.old_labels.get(dim, ()))
            self._add_whole(dim, labels, _LABELS_PER_CHUNK, {"long_name": _LONG_NAMES.get(dim, dim)}, changed)
        for variable in self.layout.variables:
            self._add_variable(variable)
        inputs = self._add_inputs()
        attributes = {"thetagrid_format": FORMAT, **self.contents.attributes, "inputs": json.dumps(inputs)}
        if self.old and attributes == self.old.attributes and not any(map(self._is_new, self.old_arrays)):
            return
        self.files.sync()
        consolidated = {"kind": "inline", "must_understand": False, "metadata": self.nodes}
        self._write_document(self.root, _group(attributes, consolidated_metadata=consolidated))
        self.files.sync()

    def _write_document(self, folder: Path, document: Mapping[str, Any]) -> None:
        self.files.write(folder / DOCUMENT, json.dumps(document).encode())

    def _is_new(self, name: str) -> bool:
        return name not in self.old_arrays or self.old_arrays[name].metadata != self.nodes.get(name)

    def _declare(self, name: str, metadata: Mapping[str, Any]) -> None:
        self.nodes[name] = metadata
        if self._is_new(name):
            self._write_document(self.root / name, metadata)

    def _add_whole(
        self, name: str, values: np.ndarray, step: int, attributes: Mapping[str, Any], changed: bool
    ) -> None:
        dim = name.rpartition("/")[2]
        array = Array(self.root / name, array_metadata([dim], values.shape, [step], values.dtype, attributes))
        for chunk in np.ndindex(array.grid) if changed else ():
            self.files.write(array.path(chunk), array.encode(array.padded(values, chunk)))
        self._declare(name, array.metadata)

    def _add_variable(self, variable: Variable) -> None:
        attributes = {"long_name": variable.long_name} | (
            {"pooling": variable.pooling} if variable.pooling else {}
        )
        self._add_cells(variable.name, variable.dims, float, attributes, _CELLS_PER_CHUNK)

    def _add_cells(
        self,
        name: str,
        inner_dims: tuple[str, ...],
        dtype: type,
        attributes: Mapping[str, Any],
        most_cells: int,
    ) -> None:
        cells, inner = ([len(self.labels[dim]) for dim in dims] for dims in (self.cell_dims, inner_dims))
        before = self.old_arrays.get(name)
        chunks = before.chunks if before else _chunk_shape(cells, inner, most_cells)
        metadata = array_metadata(self.cell_dims + inner_dims, cells + inner, chunks, dtype, attributes)
        array = Array(self.root / name, metadata)
        # A chunk that should exist and doesn't is damage, so those that now should are written blank.
        if (name == "done" or self.old) and (before is None or before.grid != array.grid):
            blank = array.encode(array.blank())
            for chunk in np.ndindex(array.grid):
                existed = before is not None and all(map(int.__lt__, chunk, before.grid))
                if not existed and (name == "done" or (self.old and self.old.holds_results(array, chunk))):
                    self.files.write(array.path(chunk), blank)
        self._declare(name, metadata)

    def _add_inputs(self) -> dict[str, str]:
        self.nodes["inputs"] = _group({})
        if not self.old:
            self._write_document(self.root / "inputs", self.nodes["inputs"])
        keys = {}
        for name, data in sorted(self.contents.input_files.items()):
            keys[name] = f"file_{hashlib.sha256(data).hexdigest()[:32]}"
            node, step = f"inputs/{keys[name]}", max(min(len(data), _INPUT_BYTES_PER_CHUNK), 1)
            self._add_whole(node, np.frombuffer(data, np.uint8), step, {}, node not in self.old_arrays)
        return keys


def grow(old: Snapshot, contents: Contents) -> None:
    """The caller holds the lock. New labels go after the old, so no result moves."""
    _Growth(old.path, old, contents).commit()
    for abandoned in old.path.parent.glob(f".{glob.escape(old.path.name)}.{'[0-9a-f]' * 32}.new"):
        shutil.rmtree(abandoned, ignore_errors=True)


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def create(path: Path, contents: Contents) -> None:
    """Build the store beside its place, then rename it there, which fails if anything has taken the place."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.new")
    draft.mkdir(parents=True)
    try:
        _Growth(draft, None, contents).commit()
        if path.is_dir():
            path.rmdir()
        draft.rename(path)
        sync_folder(path.parent)
    except OSError:
        if not (path / DOCUMENT).exists():  # otherwise another run was first, and the lock decides
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
