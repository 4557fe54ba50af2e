"""Bock's nominal response model: P_k ∝ exp(a_k θ + c_k). Parameters: every a_k, then every c_k."""

import math

import numpy as np

from thetagrid.compiled import inline

# Beyond this the leading category already has probability 1, and a·θ could overflow.
FARTHEST_THETA = 1e100


@inline
def divide_by_total(categories: int, derivatives: bool, out: np.ndarray) -> None:
    """Finish a model whose logits are in `out[:, 0]` and whose slopes are in `out[:, 1]`."""
    highest, leading_slope = out[0, 0], out[0, 1]
    for k in range(1, categories):
        highest, leading_slope = (out[k, 0], out[k, 1]) if out[k, 0] > highest else (highest, leading_slope)
    total = 0.0
    for k in range(categories):
        out[k, 0] = math.exp(out[k, 0] - highest)
        total += out[k, 0]
    scale = 1.0 / total
    mean = 0.0
    for k in range(categories):
        out[k, 0] *= scale
        out[k, 1] -= leading_slope  # or a category that is all but certain would get a score of 0
        mean += out[k, 0] * out[k, 1]
    if derivatives:
        variance = 0.0
        for k in range(categories):
            out[k, 1] -= mean
            variance += out[k, 0] * out[k, 1] * out[k, 1]
        for k in range(categories):
            out[k, 2] = -variance


@inline
def evaluate(parameters: np.ndarray, categories: int, theta: float, out: np.ndarray) -> None:
    theta = min(max(theta, -FARTHEST_THETA), FARTHEST_THETA)
    for k in range(categories):
        out[k, 0] = parameters[k] * theta + parameters[categories + k]
        out[k, 1] = parameters[k]


def steepness(parameters: np.ndarray, categories: int) -> np.ndarray:
    return np.ptp(parameters[:, :categories], axis=1)


def information_bend(parameters: np.ndarray, categories: int) -> np.ndarray:
    """(log I)″ is a variance of the slopes less 3 I. For slopes of range R it lies in [-R²/2, R²/4]."""
    return steepness(parameters, categories)[:, None] ** 2 * [1 / 2, 1 / 4]


def _meetings(parameters: np.ndarray, categories: int, k: np.ndarray, h: np.ndarray) -> np.ndarray:
    slopes, intercepts = parameters[:, :categories], parameters[:, categories:]
    return (intercepts[:, k] - intercepts[:, h]) / (slopes[:, h] - slopes[:, k])


def crossings(parameters: np.ndarray, categories: int) -> np.ndarray:
    return _meetings(parameters, categories, np.arange(categories - 1), np.arange(1, categories))


def transitions(parameters: np.ndarray, categories: int) -> tuple[np.ndarray, np.ndarray]:
    k, h = np.triu_indices(categories, 1)
    return _meetings(parameters, categories, k, h), parameters[:, h] - parameters[:, k]
