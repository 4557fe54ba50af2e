"""One Zarr v3 array on disk.

Chunks are read and written here rather than through the zarr library, which neither syncs what it
writes nor tells a lost chunk from an empty one, and takes a millisecond for each.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import VLenUTF8, Zstd

from thetagrid.errors import DamagedStoreError
from thetagrid.store.files import DurableFiles

Chunk = tuple[int, ...]
_COMPRESSION = {"level": 1, "checksum": True}
# By data type: the fill value, the metadata's spelling of it, and the chunk key's encoding and separator.
# Labels that turn from integers to floats or text get new keys, so the old chunks stand until the commit.
_TYPES: dict[str, tuple[Any, Any, str, str]] = {
    "float64": (np.nan, "NaN", "v2", "."),
    "int64": (0, 0, "default", "."),
    "uint8": (0, 0, "default", "."),
    "bool": (False, False, "default", "."),
    "string": ("", "", "default", "/"),
}


def compress(data: Any) -> bytes:
    return Zstd(**_COMPRESSION).encode(data)


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, RuntimeError, ValueError, MemoryError, OverflowError, SystemError) as error:
        cause = "missing" if isinstance(error, FileNotFoundError) else "corrupt"
        raise DamagedStoreError(f"{path} is {cause}. Run `thetagrid verify --repair` on the store.") from None


def array_metadata(
    dims: Sequence[str],
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: Any,
    attributes: Mapping[str, Any],
) -> dict[str, Any]:
    name = "string" if np.dtype(dtype) == object else np.dtype(dtype).name
    _, fill, encoding, separator = _TYPES[name]
    to_bytes = {"name": "bytes", "configuration": {"endian": "little"}}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunks)}},
        "chunk_key_encoding": {"name": encoding, "configuration": {"separator": separator}},
        "fill_value": fill,
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}} if name == "string" else to_bytes,
            {"name": "zstd", "configuration": _COMPRESSION},
        ],
        "dimension_names": list(dims),
        "attributes": dict(attributes),
    }


class Array:
    def __init__(self, folder: Path, metadata: Mapping[str, Any]) -> None:
        self.folder, self.metadata = folder, metadata
        self.dims: tuple[str, ...] = tuple(metadata["dimension_names"])
        self.shape: tuple[int, ...] = tuple(metadata["shape"])
        self.chunks: tuple[int, ...] = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
        self.fill, _, self._encoding, self._separator = _TYPES[metadata["data_type"]]
        self._is_text = metadata["data_type"] == "string"
        self.dtype = np.dtype(object) if self._is_text else np.dtype(metadata["data_type"]).newbyteorder("<")

    @property
    def grid(self) -> tuple[int, ...]:
        """Chunks along each dimension."""
        return tuple(math.ceil(size / step) for size, step in zip(self.shape, self.chunks, strict=True))

    def region(self, chunk: Chunk) -> tuple[slice, ...]:
        """What a chunk covers, along as many dimensions as it names."""
        return tuple(
            slice(place * step, (place + 1) * step) for place, step in zip(chunk, self.chunks, strict=False)
        )

    def path(self, chunk: Chunk) -> Path:
        prefix = ["c"] if self._encoding == "default" else []
        return self.folder / self._separator.join([*prefix, *map(str, chunk)])

    def spare_path(self, chunk: Chunk) -> Path:
        """Labels and input files cannot be computed again, so each of their chunks is kept twice."""
        return self.folder / f"spare.{self.metadata['data_type']}.{chunk[0]}"

    def blank(self) -> np.ndarray:
        return np.full(self.chunks, self.fill, self.dtype)

    def encode(self, values: np.ndarray) -> bytes:
        data = (
            VLenUTF8().encode(values.ravel()) if self._is_text else np.ascontiguousarray(values, self.dtype)
        )
        return compress(data)

    def read_file(self, path: Path) -> np.ndarray:
        """Read-only. The chunk must exist and pass its checksum."""
        with damage_reported(path):
            data = Zstd().decode(path.read_bytes())
            values = VLenUTF8().decode(data) if self._is_text else np.frombuffer(data, self.dtype)
            return values.reshape(self.chunks)

    def read(
        self,
        indices: Sequence[np.ndarray] | None = None,
        exists: Callable[[Chunk], bool] = lambda chunk: True,
    ) -> np.ndarray:
        """The cross of these positions, or everything. Chunks that need not exist read as the fill value."""
        indices = [np.arange(size) for size in self.shape] if indices is None else indices
        out = np.full([len(index) for index in indices], self.fill, self.dtype)
        for chunk, within, target in _split_by_chunk(indices, self.chunks):
            if exists(chunk):
                out[target] = self.read_file(self.path(chunk))[within]
        return out

    def padded(self, values: np.ndarray, chunk: Chunk) -> np.ndarray:
        """One full chunk of the whole array's values."""
        part, padded = values[self.region(chunk)], self.blank()
        padded[tuple(map(slice, part.shape))] = part
        return padded

    def write(self, files: DurableFiles, values: np.ndarray, chunks: Iterable[Chunk] | None = None) -> None:
        """These chunks of the whole array's values, or all."""
        for chunk in np.ndindex(self.grid) if chunks is None else chunks:
            files.write(self.path(chunk), self.encode(self.padded(values, chunk)))


def _cross(indices: Sequence[np.ndarray]) -> tuple[Any, ...]:
    """An index for the cross of these positions: slices if it can be, which copy faster."""
    if all((np.diff(index) == 1).all() for index in indices):
        return tuple(slice(index[0], index[-1] + 1) for index in indices)
    return np.ix_(*indices)


def _split_by_chunk(
    indices: Sequence[np.ndarray], chunks: Sequence[int]
) -> Iterator[tuple[Chunk, tuple[Any, ...], tuple[Any, ...]]]:
    """Each chunk that the cross of these positions meets, its part of the chunk, and where that lies."""
    by_dimension = []
    for index, step in zip(indices, chunks, strict=True):
        owner = index // step
        order = np.argsort(owner, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owner[order])) + 1) if len(index) else []
        by_dimension.append([(int(owner[group[0]]), index[group] % step, group) for group in groups])
    for parts in itertools.product(*by_dimension):
        yield (
            tuple(part[0] for part in parts),
            _cross([part[1] for part in parts]),
            _cross([part[2] for part in parts]),
        )
