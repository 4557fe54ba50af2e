"""Muraki's generalised partial credit model: P_k ∝ exp Σ_{v≤k} a (θ - b_v). Parameters: a, then the steps.

It is the nominal model with slopes k·a. The partial credit and rating scale models are special cases.
"""

import numpy as np

from thetagrid.compiled import inline
from thetagrid.irt.models import nominal


@inline
def evaluate(parameters: np.ndarray, categories: int, theta: float, out: np.ndarray) -> None:
    theta = min(max(theta, -nominal.FARTHEST_THETA), nominal.FARTHEST_THETA)
    out[0, 0] = out[0, 1] = 0.0
    for k in range(1, categories):
        out[k, 0] = out[k - 1, 0] + parameters[0] * (theta - parameters[k])
        out[k, 1] = k * parameters[0]


def as_nominal(parameters: np.ndarray, categories: int) -> np.ndarray:
    a, steps = parameters[:, :1], parameters[:, 1:categories]
    return np.hstack([a * np.arange(categories), np.zeros_like(a), -a * steps.cumsum(axis=1)])


def steepness(parameters: np.ndarray, categories: int) -> np.ndarray:
    return nominal.steepness(as_nominal(parameters, categories), categories)


def information_bend(parameters: np.ndarray, categories: int) -> np.ndarray:
    return nominal.information_bend(as_nominal(parameters, categories), categories)


def crossings(parameters: np.ndarray, categories: int) -> np.ndarray:
    return parameters[:, 1:categories]


def transitions(parameters: np.ndarray, categories: int) -> tuple[np.ndarray, np.ndarray]:
    return nominal.transitions(as_nominal(parameters, categories), categories)
