"""Every item's curves on many values of θ."""

from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, kernel, unsigned
from thetagrid.irt import models
from thetagrid.irt.models import Items, logistic


class Curves(NamedTuple):
    """Arrays by item, category and θ. Categories that an item lacks hold zeros."""

    probability: np.ndarray
    score: np.ndarray  # (log P)′
    score_slope: np.ndarray  # (log P)″


@inline
def _tabulate_item(
    items: Items, item: int, theta: np.ndarray, derivatives: bool, work: np.ndarray, out: np.ndarray
) -> None:
    """`models.evaluate` along a last axis of θ."""
    if items.family[item] == models.LOGISTIC:
        logistic.tabulate(items.parameters[item], theta, derivatives, out)
        return
    for point in range(len(theta)):
        models.evaluate(items, item, theta[point], derivatives, work)
        for k in range(items.categories[item]):
            out[k, 0, point], out[k, 1, point], out[k, 2, point] = work[k, 0], work[k, 1], work[k, 2]


@kernel
def _tabulate(
    items: Items,
    theta: np.ndarray,
    work: np.ndarray,
    own: np.ndarray,
    information: np.ndarray,
    curves: np.ndarray,
) -> None:
    """`own` is room for one item's curves. `information` has no rows unless it is wanted."""
    derivatives = len(information) > 0 or len(curves) > 1
    for item in range(len(items.family)):
        row = theta[item % len(theta)]
        _tabulate_item(items, unsigned(item), row, derivatives, work, own)
        for k in range(items.categories[item]):
            for point in range(len(row) if len(information) else 0):
                information[item, point] += own[k, 0, point] * own[k, 1, point] * own[k, 1, point]
            for quantity in range(len(curves)):
                for point in range(len(row)):
                    curves[quantity, item, k, point] = own[k, quantity, point]


def _tables(items: Items, theta: np.ndarray, quantities: int, informs: bool) -> tuple[np.ndarray, np.ndarray]:
    theta, work = np.array(theta, dtype=float, order="C", ndmin=2), models.workspace(items)
    information = np.zeros((len(items.family) * informs, theta.shape[1]))
    curves = np.zeros((quantities, len(items.family), len(work), theta.shape[1]))
    _tabulate(items, theta, work, np.empty((*work.shape, theta.shape[1])), information, curves)
    return information, curves


def information(items: Items, theta: np.ndarray) -> np.ndarray:
    """By item and θ. `theta` is one row for all items, or a row for each."""
    return _tables(items, theta, 0, informs=True)[0]


def probabilities(items: Items, theta: np.ndarray) -> np.ndarray:
    """By item, category and θ."""
    return _tables(items, theta, 1, informs=False)[1][0]


def information_and_probabilities(items: Items, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    information, (probability,) = _tables(items, theta, 1, informs=True)
    return information, probability


def log_probabilities(items: Items, theta: np.ndarray) -> np.ndarray:
    """By item, category and θ; finite even where the probability underflows."""
    return np.log(np.maximum(probabilities(items, theta), np.finfo(float).tiny))


def curves(items: Items, theta: np.ndarray) -> Curves:
    return Curves(*_tables(items, theta, 3, informs=False)[1])
