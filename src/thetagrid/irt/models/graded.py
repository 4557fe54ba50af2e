"""Samejima's graded response model: P(X ≥ k) = σ(a (θ - b_k)). Parameters: a, then the thresholds."""

import math

import numpy as np

from thetagrid.compiled import inline
from thetagrid.irt.models.logistic import sigmoid


@inline
def evaluate(
    parameters: np.ndarray, categories: int, theta: float, derivatives: bool, out: np.ndarray
) -> None:
    a = parameters[0]
    at_least, below = 1.0, 0.0
    for k in range(categories):
        above, at_most = sigmoid(a * (theta - parameters[k + 1])) if k + 1 < categories else (0.0, 1.0)
        # Subtract in the tail where both terms are small, or the difference loses its digits.
        out[k, 0] = math.fabs(at_least - above if at_least < at_most else at_most - below)
        if derivatives:
            out[k, 1] = a * (below - above)
            out[k, 2] = -a * a * (at_least * below + above * at_most)
        at_least, below = above, at_most


def steepness(parameters: np.ndarray, categories: int) -> np.ndarray:
    return np.abs(parameters[:, 0]) * min(categories - 1, 2)


def information_bend(parameters: np.ndarray, categories: int) -> np.ndarray:
    """I is a sum of products of four logistic curves, so (log I)″ lies in [-a², 4a²]."""
    return parameters[:, :1] ** 2 * [1, 4]


def crossings(parameters: np.ndarray, categories: int) -> np.ndarray:
    a, thresholds = parameters[:, :1], parameters[:, 1:categories]
    gaps = np.pad(np.exp(-a * np.diff(thresholds, axis=1)), [(0, 0), (1, 1)])
    lower, upper = gaps[:, :-1], gaps[:, 1:]
    return thresholds - np.log((1 - 2 * upper + lower * upper) / (1 - 2 * lower + lower * upper)) / a


def transitions(parameters: np.ndarray, categories: int) -> tuple[np.ndarray, np.ndarray]:
    return parameters[:, 1:categories], np.repeat(parameters[:, :1], categories - 1, axis=1)
