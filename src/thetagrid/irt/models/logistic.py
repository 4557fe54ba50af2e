"""The 1PL to 4PL: P(right) = c + (d - c) σ(a (θ - b)). Parameters: a, b, c, d."""

import math

import numpy as np

from thetagrid.compiled import inline

# exp() of anything within this is finite and not zero.
LARGEST_EXPONENT = 700.0


@inline
def _odds_against(z: float) -> float:
    return math.exp(-min(max(z, -LARGEST_EXPONENT), LARGEST_EXPONENT))


@inline
def _chances(odds_against: float) -> tuple[float, float]:
    rising = 1.0 / (1.0 + odds_against)
    return rising, odds_against * rising


@inline
def sigmoid(z: float) -> tuple[float, float]:
    """σ(z) and 1 - σ(z), both to full relative precision."""
    return _chances(_odds_against(z))


@inline
def evaluate(parameters: np.ndarray, theta: float, derivatives: bool, out: np.ndarray) -> None:
    a, b, c, d = parameters[0], parameters[1], parameters[2], parameters[3]
    _from_odds(a, c, d, _odds_against(a * (theta - b)), derivatives, out)


@inline
def tabulate(parameters: np.ndarray, theta: np.ndarray, derivatives: bool, out: np.ndarray) -> None:
    """`evaluate` along a last axis of θ. With exp() in a loop of its own, the rest is vectorised."""
    a, b, c, d = parameters[0], parameters[1], parameters[2], parameters[3]
    for point in range(len(theta)):
        out[0, 0, point] = _odds_against(a * (theta[point] - b))
    for point in range(len(theta)):
        _from_odds(a, c, d, out[0, 0, point], derivatives, out[:, :, point])


@inline
def _from_odds(a: float, c: float, d: float, odds_against: float, derivatives: bool, out: np.ndarray) -> None:
    rising, falling = _chances(odds_against)
    wrong = 1.0 - d + (d - c) * falling
    right = c + (d - c) * rising
    out[0, 0], out[1, 0] = wrong, right
    if derivatives:
        gradient = a * (d - c) * rising * falling
        bend = a * (falling - rising)
        down, up = -gradient / wrong, gradient / right
        out[0, 1], out[1, 1] = down, up
        out[0, 2], out[1, 2] = down * (bend - down), up * (bend - up)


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
