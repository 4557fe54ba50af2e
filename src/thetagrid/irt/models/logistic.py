"""The 1PL to 4PL: P(right) = c + (d - c) σ(a (θ - b)). Parameters: a, b, c, d."""

import math

import numpy as np

from thetagrid.compiled import inline

# exp() of anything within this is finite and not zero.
LARGEST_EXPONENT = 700.0


@inline
def sigmoid(z: float) -> tuple[float, float]:
    """σ(z) and 1 - σ(z), both to full relative precision."""
    odds_against = math.exp(-min(max(z, -LARGEST_EXPONENT), LARGEST_EXPONENT))
    rising = 1.0 / (1.0 + odds_against)
    return rising, odds_against * rising


@inline
def evaluate(parameters: np.ndarray, theta: float, derivatives: bool, out: np.ndarray) -> None:
    a, b, c, d = parameters[0], parameters[1], parameters[2], parameters[3]
    rising, falling = sigmoid(a * (theta - b))
    wrong = 1.0 - d + (d - c) * falling
    right = c + (d - c) * rising
    out[0, 0], out[1, 0] = wrong, right
    if derivatives:
        gradient = a * (d - c) * rising * falling
        bend = a * (falling - rising)
        out[0, 1], out[1, 1] = -gradient / wrong, gradient / right
        out[0, 2], out[1, 2] = out[0, 1] * (bend - out[0, 1]), out[1, 1] * (bend - out[1, 1])


def steepness(parameters: np.ndarray, categories: int) -> np.ndarray:
    return np.abs(parameters[:, 0])


def information_bend(parameters: np.ndarray, categories: int) -> np.ndarray:
    """(log I)″ is -a² times four logistic variances, each at most 1/4."""
    return parameters[:, :1] ** 2 * [1, 0]


def crossings(parameters: np.ndarray, categories: int) -> np.ndarray:
    a, b, c, d = parameters[:, :4].T
    return (b + np.log((0.5 - c) / (d - 0.5)) / a)[:, None]


def transitions(parameters: np.ndarray, categories: int) -> tuple[np.ndarray, np.ndarray]:
    return parameters[:, 1:2], parameters[:, 0:1]
