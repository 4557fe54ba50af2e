"""The number-correct score: the sum of the points that a person's answers earn."""

from collections.abc import Callable

import numpy as np

from thetagrid.irt.bank import Bank
from thetagrid.irt.models import NOMINAL

# The estimates of the lowest and the highest score, as in irtQ.
FARTHEST_ESTIMATE = 7.0
_ASYMPTOTE = 1e4
_HALVINGS = 48


def item_points(bank: Bank, keys: np.ndarray) -> np.ndarray:
    """Points by item and category. An ordered category earns its number.

    A nominal item earns 1 for its key or, where `keys` has -1, for its steepest category.
    """
    categories = np.arange(bank.categories.max())
    points = np.where(categories < bank.categories[:, None], categories, 0)
    for item in np.flatnonzero(bank.items.family == NOMINAL).tolist():
        steepest = bank.row(item)[: bank.categories[item]].argmax()
        points[item] = categories == (steepest if keys[item] < 0 else keys[item])
    return points


def score_moments(bank: Bank, points: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of the score at each θ."""
    probability = bank.probabilities(theta)
    earned = points[:, : probability.shape[1], None]
    means = (probability * earned).sum(axis=1, keepdims=True)
    return means.sum(axis=(0, 1)), (probability * (earned - means) ** 2).sum(axis=(0, 1))


def lord_wingersky(
    bank: Bank, points: np.ndarray, theta: np.ndarray, before: np.ndarray | None = None
) -> np.ndarray:
    """The probability of each score, by score and θ. These items add to the distribution `before`."""
    scores = np.ones((1, len(theta))) if before is None else before
    for probability, earned in zip(bank.probabilities(theta), points, strict=True):
        added = np.zeros((len(scores) + earned.max(), len(theta)))
        for chance, gain in zip(probability, earned, strict=False):
            added[gain : gain + len(scores)] += scores * chance
        scores = added
    return scores


def inverse_tcc(bank: Bank, points: np.ndarray) -> np.ndarray:
    """For each score from 0, the θ at which the test characteristic curve expects it.

    Scores that the curve never reaches, such as those below chance, are spread evenly out to ±7.
    """

    def expected(theta: np.ndarray) -> np.ndarray:
        return score_moments(bank, points, theta)[0]

    scores = np.arange(points.max(axis=1).sum() + 1)
    floor, ceiling = expected(np.array([-_ASYMPTOTE, _ASYMPTOTE]))
    reached = scores[(scores > max(floor, 0) + 1e-9) & (scores < min(ceiling, scores[-1]) - 1e-9)]
    known = [-FARTHEST_ESTIMATE, *_bisect(expected, reached), FARTHEST_ESTIMATE]
    return np.interp(scores, [0, *reached, scores[-1]], known)


def _bisect(rising: Callable[[np.ndarray], np.ndarray], targets: np.ndarray) -> np.ndarray:
    theta, step = np.zeros(len(targets)), FARTHEST_ESTIMATE
    for _ in range(_HALVINGS):
        step /= 2
        theta += np.where(rising(theta) < targets, step, -step)
    return theta


def estimate_moments(chances: np.ndarray, estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An estimate's mean and SD at each θ, from each outcome's chance, by outcome and θ."""
    mean = (chances * estimates[:, None]).sum(axis=0)
    return mean, np.sqrt((chances * (estimates[:, None] - mean) ** 2).sum(axis=0))
