"""The response models. Each family is one module; this one registers them.

Beside a compiled `evaluate`, a family has these functions of (parameters by item, categories):

- `steepness`: the fastest rate at which the log odds of two categories can change with θ;
- `information_bend`: bounds on -(log I)″ and on (log I)″, which make pruned item selection exact;
- `crossings`: where adjacent categories are equally likely;
- `transitions`: the places where one category gives way to another, and the slopes there.
"""

from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline
from thetagrid.irt.models import graded, logistic, nominal, ogive, partial_credit

FAMILIES = (logistic, nominal, partial_credit, graded, ogive)
LOGISTIC, NOMINAL, PARTIAL_CREDIT, GRADED, OGIVE = range(len(FAMILIES))
FAMILY_OF_MODEL = {
    "1PL": LOGISTIC,
    "2PL": LOGISTIC,
    "3PL": LOGISTIC,
    "4PL": LOGISTIC,
    "NRM": NOMINAL,
    "GPCM": PARTIAL_CREDIT,
    "PCM": PARTIAL_CREDIT,
    "RSM": PARTIAL_CREDIT,
    "GRM": GRADED,
    "OGIVE": OGIVE,
}
# Responses are int8, with this for "not answered".
MISSING = -1


class Items(NamedTuple):
    """A bank as compiled code sees it."""

    family: np.ndarray
    categories: np.ndarray
    parameters: np.ndarray


def workspace(items: Items) -> np.ndarray:
    """Room for `evaluate` to write any one of these items."""
    return np.zeros((items.categories.max(), 3))


@inline
def evaluate(items: Items, item: int, theta: float, derivatives: bool, out: np.ndarray) -> None:
    """Write P_k into `out[k, 0]` and, on request, (log P_k)′ and (log P_k)″ beside it."""
    family, categories, parameters = items.family[item], items.categories[item], items.parameters[item]
    if family == LOGISTIC:
        logistic.evaluate(parameters, theta, derivatives, out)
    elif family == GRADED:
        graded.evaluate(parameters, categories, theta, derivatives, out)
    elif family == OGIVE:
        ogive.evaluate(parameters, categories, theta, derivatives, out)
    else:
        if family == NOMINAL:
            nominal.evaluate(parameters, categories, theta, out)
        else:
            partial_credit.evaluate(parameters, categories, theta, out)
        nominal.divide_by_total(categories, derivatives, out)


@inline
def information(items: Items, item: int, theta: float, out: np.ndarray) -> float:
    """Fisher information, Σ P_k ((log P_k)′)². Leaves the item evaluated in `out`."""
    evaluate(items, item, theta, True, out)
    total = 0.0
    for k in range(items.categories[item]):
        total += out[k, 0] * out[k, 1] * out[k, 1]
    return total
