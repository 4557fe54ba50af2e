"""The distribution of θ in the calibration sample. Its mean is 0 and its SD 1; its shape may be estimated.

The `shape` is the heights, with N(0, 1) priors, of a row of Gaussian bumps on a normal log density.
Unlike a free histogram it stays smooth, has few parameters, and converges. An empty shape is normal.
"""

import math

import numpy as np

from thetagrid.irt.calibration.priors import normal_log_density

_CENTRES = np.linspace(-3, 3, 9)
_BUMP_SD = 0.6
_MOST_STEPS = 50


def first_shape(estimated: bool) -> np.ndarray:
    return np.zeros(len(_CENTRES) if estimated else 0)


def log_prior(shape: np.ndarray) -> float:
    return float(normal_log_density(shape, 1.0).sum()) if len(shape) else 0.0


def _moments(theta: np.ndarray) -> np.ndarray:
    """Their means are 0 under every shape."""
    return np.stack([theta, theta**2 - 1])


def _products(left: np.ndarray, right: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("fq,gq->fg", left * weights, right)


class Density:
    """exp(-θ²/2 + bumps + tilt·(θ, θ² - 1)), where the tilt restores the mean and SD that the bumps move."""

    def __init__(self, shape: np.ndarray, nodes: np.ndarray) -> None:
        self.shape, self.nodes, self._centres = shape, nodes, _CENTRES[: len(shape), None]
        self._tilt, self._constant = np.zeros(2), 0.0
        if len(shape):
            self._tilt = _standardising_tilt(self.log(nodes), nodes)
        unscaled = self.log(nodes)
        self._constant = np.logaddexp.reduce(unscaled)
        self.log_weights = unscaled - self._constant

    def _bumps(self, theta: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * ((theta - self._centres) / _BUMP_SD) ** 2)

    def log(self, theta: np.ndarray) -> np.ndarray:
        bumps = np.einsum("f,fq->q", self.shape, self._bumps(theta))
        return bumps + self._tilt[0] * theta + self._tilt[1] * (theta**2 - 1) - theta**2 / 2 - self._constant

    def shape_scores(self, theta: np.ndarray) -> np.ndarray:
        """∂ log density / ∂ height, by bump and θ: what is left of a bump once the tilt has answered it."""

        def basis(at: np.ndarray) -> np.ndarray:
            return np.vstack([np.ones_like(at), _moments(at)])

        weights, fixed = np.exp(self.log_weights), basis(self.nodes)
        answer = np.linalg.solve(
            _products(fixed, fixed, weights), _products(fixed, self._bumps(self.nodes), weights)
        )
        return self._bumps(theta) - np.einsum("mf,mq->fq", answer, basis(theta))

    def _scores(self, theta: np.ndarray) -> np.ndarray:
        """For a location, a log scale, and the heights."""
        bumps = self.shape[:, None] * self._bumps(theta) * (theta - self._centres) / _BUMP_SD**2
        fall = theta + bumps.sum(axis=0) - self._tilt[0] - 2 * self._tilt[1] * theta
        return np.vstack([fall, fall * theta - 1, self.shape_scores(theta)])

    def refit(self, people: np.ndarray, resistance: float) -> tuple[float, float, np.ndarray]:
        """A better mean, SD and shape for this many `people` at each node.

        A normal has a closed form; other shapes take a step of Fisher scoring.
        The SD will stretch the slopes, whose log prior is -`resistance` SD² / 2.
        """
        size = people.sum()
        if not len(self.shape):
            mean = (people * self.nodes).sum() / size
            variance = (people * (self.nodes - mean) ** 2).sum() / size
            return (
                mean,
                math.sqrt(2 * variance / (1 + math.sqrt(1 + 4 * variance * resistance / size))),
                self.shape,
            )
        scores = self._scores(self.nodes)
        information = size * _products(scores, scores, np.exp(self.log_weights))
        information += np.diag([0, 2 * resistance, *np.ones_like(self.shape)])
        step = np.linalg.solve(information, (scores * people).sum(axis=1) - [0, resistance, *self.shape])
        step /= max(1.0, np.abs(step).max())

        def objective(density: Density, mean: float, log_sd: float) -> float:
            fit = (people * (density.log((self.nodes - mean) / math.exp(log_sd)) - log_sd)).sum()
            return fit + log_prior(density.shape) - resistance * math.exp(2 * log_sd) / 2

        least = objective(self, 0.0, 0.0) - 1e-12 * size
        while objective(Density(self.shape + step[2:], self.nodes), step[0], step[1]) < least:
            step /= 2
        return step[0], math.exp(step[1]), self.shape + step[2:]


def _standardising_tilt(log_density: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """By Newton's method, damped far from the root."""
    tilt, moments = np.zeros(2), _moments(nodes)
    for _ in range(_MOST_STEPS):
        tilted = log_density + (tilt[:, None] * moments).sum(axis=0)
        weights = np.exp(tilted - np.logaddexp.reduce(tilted))
        excess = (moments * weights).sum(axis=1)
        if np.abs(excess).max() < 1e-13:
            break
        step = np.linalg.solve(_products(moments, moments, weights) - np.outer(excess, excess), excess)
        tilt -= step / (1 + 2 * np.abs(step).max())
    return tilt
