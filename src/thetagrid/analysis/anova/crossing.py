"""The fully crossed parts of a design that has empty cells, which an ANOVA cannot take whole."""

from typing import Any

import numpy as np
import pandas as pd

Levels = dict[str, list[Any]]


def crossed_parts(filled: pd.DataFrame) -> list[Levels]:
    """From a row to each filled cell: a large crossed part, then one for each factor still held fixed."""
    codes, labels = zip(*(pd.factorize(filled[name]) for name in filled), strict=True)
    cells = np.zeros([len(levels) for levels in labels], bool)
    cells[codes] = True
    parts: list[list[np.ndarray]] = []
    for spared in (None, *range(cells.ndim)):
        if spared is not None and any(len(part[spared]) > 1 for part in parts):
            continue
        part = _without_gaps(cells, spared)
        if part is not None and any(len(kept) > 1 for kept in part):
            parts.append(part)
    return [
        {name: levels[kept].tolist() for name, levels, kept in zip(filled, labels, part, strict=True)}
        for part in parts
    ]


def _without_gaps(cells: np.ndarray, spared: int | None) -> list[np.ndarray] | None:
    """Drop the emptiest levels until no cell is empty. The `spared` axis keeps two levels or more."""
    kept = [np.arange(size) for size in cells.shape]
    while not (part := cells[np.ix_(*kept)]).all():
        room = [size - 1 - (axis == spared) for axis, size in enumerate(part.shape)]
        gaps = {
            axis: np.moveaxis(~part, axis, 0).reshape(size, -1).mean(axis=1)
            for axis, size in enumerate(part.shape)
            if room[axis] > 0
        }
        if not gaps:
            return None
        axis = max(gaps, key=lambda axis: (gaps[axis].max(), part.shape[axis]))
        emptiest = np.flatnonzero(gaps[axis] == gaps[axis].max())
        # Where every level is as empty as the next, dropping one may set the others apart.
        count = 1 if len(emptiest) == part.shape[axis] else room[axis]
        kept[axis] = np.delete(kept[axis], emptiest[:count])
    return kept
