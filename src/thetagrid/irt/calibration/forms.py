"""Each model in the slope-intercept form in which it is estimated.

A form holds one row of `values` for each item: intercepts first, slopes last. It turns them into a
bank's parameters, and differentiates the probabilities that `irt.models` computes from those.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import kernel
from thetagrid.irt import curves
from thetagrid.irt.calibration.priors import GuessingPrior
from thetagrid.irt.linking import Link, rescaled_parameters
from thetagrid.irt.models import Items

# Averaging a logistic curve of slope 1 over N(0, 1) flattens it by about this much.
_FLATTENING = 1.2


class Form(ABC):
    width: int
    intercepts: slice  # those that move with the origin of θ
    slopes = slice(-1, None)
    shared: tuple[str, ...] = ()  # names for the last values, which items have in common
    unit = 1.0  # see `Anchored`

    @property
    def own(self) -> int:
        return self.width - len(self.shared)

    @abstractmethod
    def start(self, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """First values, from each category's share of the answers and its rough place on θ."""

    @abstractmethod
    def parameters(self, values: np.ndarray) -> np.ndarray:
        """Rows for a `Bank`."""

    @abstractmethod
    def scores(self, values: np.ndarray, probability: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """∂ log P / ∂ value, by item, value, category and θ."""

    def valid(self, values: np.ndarray) -> np.ndarray:
        return np.isfinite(values).all(axis=1)

    def sharpest_step(self, values: np.ndarray) -> np.ndarray:
        """The highest slope at which a category gives way to its neighbour on θ."""
        return np.abs(values[:, -1])

    def log_prior(self, values: np.ndarray) -> np.ndarray:
        return np.zeros(len(values))

    def prior_derivatives(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log prior's gradient, and the diagonal of its information."""
        return np.zeros(values.shape), np.zeros(values.shape)

    def standardised(self, values: np.ndarray, mean: float, sd: float) -> np.ndarray:
        """The same curves on the scale (θ - mean) / sd."""
        values = values.copy()
        values[:, self.intercepts] += mean * values[:, self.slopes]
        values[:, self.slopes] *= sd
        return values


class _DivideByTotal(Form):
    """P_k ∝ exp(a_k θ + c_k), where a and c are linear in the values (Thissen and Steinberg, 1986)."""

    to_slopes: np.ndarray  # by value and category
    to_intercepts: np.ndarray

    def scores(self, values: np.ndarray, probability: np.ndarray, theta: np.ndarray) -> np.ndarray:
        design = self.to_intercepts[..., None] + self.to_slopes[..., None] * theta
        return design - np.einsum("ikq,vkq->ivq", probability, design)[:, :, None]


class Nominal(_DivideByTotal):
    """The values are orthogonal contrasts, so slopes and intercepts each sum to zero.

    They are scaled so that a prior on them is the same prior on the gap between any two slopes.
    Category k takes the slope of category `leaders[k]`, usually itself.
    """

    def __init__(self, leaders: tuple[int, ...]) -> None:
        each = np.arange(len(leaders))
        is_leader = np.array(leaders) == each
        groups = np.array(leaders) == each[is_leader, None]
        basis = np.vstack([np.ones(len(each)), groups[1:], np.eye(len(each))[~is_leader]])
        contrasts = np.linalg.qr(basis.T)[0].T[1:] / np.sqrt(2)
        between = contrasts[: len(groups) - 1]
        self.to_intercepts = np.vstack([contrasts, np.zeros_like(between)])
        self.to_slopes = np.vstack([np.zeros_like(contrasts), between])
        self.width = len(self.to_slopes)
        self.intercepts, self.slopes = slice(len(between)), slice(len(contrasts), None)

    def start(self, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return 2 * np.einsum("ik,vk->iv", np.hstack([scores, np.log(shares)]), self._to_parameters)

    @property
    def _to_parameters(self) -> np.ndarray:
        return np.hstack([self.to_slopes, self.to_intercepts])

    def parameters(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("iv,vk->ik", values, self._to_parameters)

    def sharpest_step(self, values: np.ndarray) -> np.ndarray:
        return np.diff(np.sort(np.einsum("iv,vk->ik", values, self.to_slopes))).max(axis=1)


class PartialCredit(_DivideByTotal):
    """Step v has the log odds a θ + d_v."""

    def __init__(self, categories: int, common_slope: bool = False) -> None:
        self._set_steps(np.eye(categories - 1))
        self.shared = ("slope",) if common_slope else ()

    def _set_steps(self, to_steps: np.ndarray) -> None:
        self.to_steps, self.width, self.intercepts = to_steps, len(to_steps) + 1, slice(-1)
        self.to_intercepts = np.pad(to_steps.cumsum(axis=1), [(0, 1), (1, 0)])
        self.to_slopes = np.zeros_like(self.to_intercepts)
        self.to_slopes[-1] = np.arange(self.width)

    def start(self, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.column_stack([np.diff(np.log(shares)), np.ones(len(shares))])

    def parameters(self, values: np.ndarray) -> np.ndarray:
        a = values[:, -1:]
        return np.hstack([a, -np.einsum("iv,vk->ik", values[:, :-1], self.to_steps) / a])


class RatingScale(PartialCredit):
    """An item has one intercept. The gaps between steps are common to items with as many categories."""

    def __init__(self, categories: int) -> None:
        self._set_steps(np.vstack([np.ones(categories - 1), np.eye(categories - 1)[1:]]))
        self.intercepts = slice(1)
        self.shared = (*(f"step {step} of {categories}" for step in range(2, categories)), "slope")

    def start(self, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
        values = np.zeros((len(shares), self.width))
        values[:, 0], values[:, -1] = np.diff(np.log(shares)).mean(axis=1), 1.0
        return values


class Logistic(PartialCredit):
    """The 1PL and 2PL: partial credit with one step."""

    def parameters(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([super().parameters(values), np.zeros(len(values)), np.ones(len(values))])


@kernel
def _guessing_scores(values: np.ndarray, probability: np.ndarray, theta: np.ndarray, out: np.ndarray) -> None:
    for item in range(len(values)):
        c, wrong, right = values[item, 1], probability[item, 0], probability[item, 1]
        for k in range(2):
            for node in range(len(theta)):
                by_c = (wrong[node] / right[node] if k else -1.0) / (1 - c)
                by_intercept = by_c * (right[node] - c)
                out[item, 0, k, node], out[item, 1, k, node] = by_intercept, by_c
                out[item, 2, k, node] = by_intercept * theta[node]


class Guessing(Form):
    """The 3PL. The values are the intercept, c and the slope."""

    width, intercepts = 3, slice(1)

    def __init__(self, prior: GuessingPrior) -> None:
        self.prior = prior

    def start(self, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
        wrong, right = shares.T
        c = np.minimum(0.2, right / 2)
        return np.column_stack([_FLATTENING * np.log((right - c) / wrong), c, np.ones_like(c)])

    def parameters(self, values: np.ndarray) -> np.ndarray:
        (intercept, c, a), parameters = values.T, np.ones((len(values), 4))
        parameters[:, 0], parameters[:, 1], parameters[:, 2] = a, -intercept / a, c
        return parameters

    def scores(self, values: np.ndarray, probability: np.ndarray, theta: np.ndarray) -> np.ndarray:
        scores = np.empty((len(values), self.width, 2, len(theta)))
        _guessing_scores(values, probability, theta, scores)
        return scores

    def valid(self, values: np.ndarray) -> np.ndarray:
        return super().valid(values) & (values[:, 1] > 0) & (values[:, 1] < 1)

    def log_prior(self, values: np.ndarray) -> np.ndarray:
        return self.prior.log_density(values[:, 1])

    def prior_derivatives(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, curvature = super().prior_derivatives(values)
        gradient[:, 1], curvature[:, 1] = self.prior.gradient_and_curvature(values[:, 1])
        return gradient, curvature


class Graded(Form):
    """P(X ≥ k) has the log odds a θ + d_k, and the d_k fall."""

    intercepts = slice(-1)

    def __init__(self, categories: int) -> None:
        self.width = categories

    def start(self, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
        below = shares.cumsum(axis=1)[:, :-1]
        return np.column_stack([_FLATTENING * np.log((1 - below) / below), np.ones(len(shares))])

    def parameters(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values[:, -1:], -values[:, :-1] / values[:, -1:]])

    def scores(self, values: np.ndarray, probability: np.ndarray, theta: np.ndarray) -> np.ndarray:
        below = probability.cumsum(axis=1)[:, :-1]
        at_least = probability[:, ::-1].cumsum(axis=1)[:, -2::-1]
        signs = np.diff(np.eye(self.width), axis=0)  # raising d_k moves probability from k - 1 to k
        by_intercept = (below * at_least)[:, :, None] * signs[..., None] / probability[:, None]
        return np.concatenate([by_intercept, by_intercept.sum(axis=1, keepdims=True) * theta], axis=1)

    def valid(self, values: np.ndarray) -> np.ndarray:
        return super().valid(values) & (np.diff(values[:, :-1]) < 0).all(axis=1)


class Anchored(Form):
    """Items with fixed parameters. What is estimated is the population's mean and SD on their scale.

    The two values are those times `unit`. Where that is the anchors' Rasch slope, the second is that slope
    for standardised θ, and new items of the Rasch family share it.
    """

    width, intercepts = 2, slice(1)

    def __init__(self, items: Items, rasch_slope: float | None) -> None:
        self.items, self.unit = items, rasch_slope or 1.0
        self.shared = ("anchors' origin", "slope" if rasch_slope else "anchors' unit")

    def start(self, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.tile([0.0, self.unit], (len(shares), 1))

    def parameters(self, values: np.ndarray) -> np.ndarray:
        mean, sd = values[0] / self.unit
        return rescaled_parameters(self.items, Link(1 / sd, -mean / sd))

    def scores(self, values: np.ndarray, probability: np.ndarray, theta: np.ndarray) -> np.ndarray:
        mean, sd = values[0] / self.unit
        by_origin = curves.curves(self.items, mean + sd * theta)[1] / self.unit
        return np.stack([by_origin, by_origin * theta], axis=1)


RASCH_FAMILY = ("1PL", "PCM", "RSM")
MODELS = ("NRM", "1PL", "2PL", "3PL", "GRM", "GPCM", "PCM", "RSM")


class Kind(NamedTuple):
    """Items of one kind have the same form."""

    model: str
    leaders: tuple[int, ...]  # one to a category: see `Nominal`
    anchored: Anchored | None = None

    def form(self, prior: GuessingPrior) -> Form:
        if self.anchored:
            return self.anchored
        categories = len(self.leaders)
        match self.model:
            case "NRM":
                return Nominal(self.leaders)
            case "1PL" | "2PL":
                return Logistic(2, common_slope=self.model == "1PL")
            case "3PL":
                return Guessing(prior)
            case "GRM":
                return Graded(categories)
            case "RSM":
                return RatingScale(categories)
        return PartialCredit(categories, common_slope=self.model == "PCM")
