"""Cut a variable into blocks of whole chunks, so that no more than one block is in memory."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import xarray as xr

BLOCK_VALUES = 2_000_000


def block_sizes(variable: xr.Variable, dims: Sequence[str], most_values: int) -> dict[str, int]:
    """Sizes along `dims`: whole chunks, as many as hold `most_values`, the last dimension filling first."""
    chunks = variable.encoding.get("preferred_chunks", {})
    sizes = {dim: max(1, min(chunks.get(dim, 1), variable.sizes[dim])) for dim in dims}
    for dim in reversed(dims):
        room = max(1, most_values // math.prod(sizes.values()))
        sizes[dim] = max(1, min(sizes[dim] * room, variable.sizes[dim]))
    return sizes


def windows(variable: xr.Variable, sizes: Mapping[str, int]) -> Iterator[dict[str, slice]]:
    """Every block of these sizes, as an argument for `isel`."""
    starts = (range(0, variable.sizes[dim], size) for dim, size in sizes.items())
    for corner in itertools.product(*starts):
        yield {dim: slice(start, start + sizes[dim]) for dim, start in zip(sizes, corner, strict=True)}
