"""A cell's results as one row of numbers, which is how they travel from workers to the store."""

import math
from collections.abc import Mapping

import numpy as np

from thetagrid.layout import Layout, positions


def columns_of(layout: Layout) -> dict[str, slice]:
    """Where each variable lies in a row, flattened along its own dimensions."""
    columns, start = {}, 0
    for variable in layout.variables:
        columns[variable.name] = slice(start, start := start + math.prod(layout.shape(variable)))
    return columns


class RowMaker:
    """Lays one condition's results out as the whole store has them, with NaN where they do not apply."""

    def __init__(self, own: Layout, whole: Layout) -> None:
        columns = columns_of(whole)
        self._width = whole.bytes_per_cell // 8
        self._targets: dict[str, slice | np.ndarray] = {}
        places = {dim: positions(labels, whole.labels[dim]) for dim, labels in own.labels.items()}
        for variable in own.variables:
            span = columns[variable.name]
            everywhere = np.arange(span.start, span.stop).reshape(whole.shape(variable))
            target = everywhere[np.ix_(*(places[dim] for dim in variable.dims))].ravel()
            self._targets[variable.name] = span if np.array_equal(target, everywhere.ravel()) else target

    def rows(self, values: Mapping[str, np.ndarray], cells: int) -> np.ndarray:
        rows = np.full((cells, self._width), np.nan)
        for name, target in self._targets.items():
            rows[:, target] = values[name].reshape(cells, -1)
        return rows
