"""The quadrature grids that integrate over a prior."""

import functools
import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import roots_legendre

from thetagrid.compiled import kernel
from thetagrid.errors import InputError
from thetagrid.irt.bank import Bank
from thetagrid.irt.curves import curves
from thetagrid.irt.scoring.priors import NormalPrior, Prior, Shape, ShapedPrior, Stretch

MOST_NODES = 10_000
# The trapezoid rule's relative error on a normal curve is about exp(-2π² (SD / spacing)²).
_SPACING_IN_SDS = 1.25
_NEGLECTED_TAIL = 1e-6
_VALUES_AT_ONCE = 1_000_000
_SHARES_AT_WHOLE_SDS = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in range(-3, 4)])


class Grid(NamedTuple):
    """Nodes, with weights that include the prior and sum to 1."""

    nodes: np.ndarray
    log_weights: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights)


def _weighted(nodes: np.ndarray, widths: np.ndarray, prior: Prior) -> Grid:
    log_density = prior.log_density(nodes)
    possible = np.isfinite(log_density)
    if possible.sum() < 2:
        raise InputError("fewer than two nodes of the grid lie within the prior's range.")
    log_weights = np.log(widths[possible]) + log_density[possible]
    return Grid(nodes[possible], log_weights - np.logaddexp.reduce(log_weights))


def even_grid(prior: Prior, low: float, high: float, points: int, rule: str = "trapezoid") -> Grid:
    """Equally spaced nodes. The trapezoid rule halves the two end weights; the rectangle rule does not."""
    widths = np.ones(points)
    if rule == "trapezoid":
        widths[[0, -1]] = 0.5
    return _weighted(np.linspace(low, high, points), widths, prior)


def accurate_grid(
    bank: Bank,
    prior: Prior,
    most_items: int | None = None,
    fewest_items: int = 1,
    se: float | None = None,
    means: tuple[float, float] | None = None,
) -> Grid:
    """A grid on which EAP and SE are within 1e-3 of the exact integrals, whatever the responses.

    It spans the most extreme posterior that `most_items` responses can give, and resolves the narrowest.
    A test that stops at `se`, after at least `fewest_items`, never reaches the narrowest.
    Where people have their own means of a normal prior, `means` has the lowest and the highest.
    """
    counts = np.minimum([1, fewest_items, most_items or len(bank)], len(bank))
    finest_feature = 1 / max(bank.steepness().max(), 1e-9)
    if isinstance(prior, ShapedPrior):
        return _shaped_grid(bank, prior, tuple(counts), finest_feature)
    if isinstance(prior, NormalPrior):
        low, high, sharpness = _reach(
            bank, prior.sd, means or (prior.mean, prior.mean), tuple(counts), finest_feature
        )
    else:
        low, high = prior.low, prior.high
        sharpness = _extremes(bank, _scan(low, high, finest_feature), counts)[2].max(axis=1)
    one_item, shortest_test, longest_test = sharpness + prior.precision
    precision = min(longest_test, max(shortest_test, 4 / se**2 + one_item)) if se else longest_test
    # However wide the posterior, one item bends it within 1 / (2 √information), which is a logistic's 1 / a.
    spacing = 1 / math.sqrt(max(precision / _SPACING_IN_SDS**2, 4 * sharpness[0], 1e-18))
    if isinstance(prior, NormalPrior):
        return even_grid(prior, low, high, node_count(high - low, spacing))
    # The prior cuts the posterior off, which costs the trapezoid rule its accuracy but not Gauss-Legendre.
    nodes, widths = roots_legendre(node_count((high - low) * math.pi / 2, spacing))
    return _weighted(prior.mean + nodes * (high - low) / 2, widths, prior)


def node_count(span: float, spacing: float) -> int:
    return _require_few(max(math.ceil(span / spacing) + 1, 32))


def _require_few(count: int) -> int:
    if count > MOST_NODES:
        raise InputError(
            f"accurate scoring would take {count:,} nodes, and the limit is {MOST_NODES:,}. "
            "Check the bank's slopes, and the prior's spread or the range. For EAP, a grid can be stated."
        )
    return count


def _scan(low: float, high: float, finest_feature: float) -> np.ndarray:
    return np.linspace(low, high, node_count(high - low, min(finest_feature, (high - low) / 48)))


@kernel
def _most_by_item(score: np.ndarray, score_slope: np.ndarray, out: np.ndarray) -> None:
    for item in range(len(score)):
        for point in range(score.shape[2]):
            up = down = sharp = 0.0
            for k in range(score.shape[1]):
                up, down = max(up, score[item, k, point]), max(down, -score[item, k, point])
                sharp = max(sharp, -score_slope[item, k, point])
            out[0, point, item], out[1, point, item], out[2, point, item] = up, down, sharp


def _extremes(bank: Bank, theta: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The most that `counts` responses add to (log L)′, to -(log L)′ and to -(log L)″, by count and θ."""
    blocks = math.ceil(len(bank) * bank.categories.max() * len(theta) / _VALUES_AT_ONCE)
    parts = []
    for block in np.array_split(theta, min(blocks, len(theta))):
        _, score, score_slope = curves(bank.items, block)
        by_item = np.empty((3, len(block), len(bank)))
        _most_by_item(score, score_slope, by_item)
        by_item.partition(-counts.max())
        largest = np.sort(by_item[..., -counts.max() :])[..., ::-1]
        parts.append(largest.cumsum(axis=2)[..., counts - 1])
    return np.concatenate(parts, axis=1).transpose(0, 2, 1)


@functools.lru_cache(8)  # for conditions that differ only in where they stop
def _reach(
    bank: Bank, sd: float, means: tuple[float, float], counts: tuple[int, ...], finest_feature: float
) -> tuple[float, float, np.ndarray]:
    """The range that holds every posterior, and the highest observed information by count of responses."""
    span = 9 * sd
    while True:
        theta = _scan(means[0] - span, means[1] + span, finest_feature)
        upward, downward, sharpness = _extremes(bank, theta, np.array(counts))
        lowest_slope, highest_slope = (-(sd**-2) * (theta - mean) for mean in means)
        high = _tail_start(theta, highest_slope + upward[-1])
        low = -_tail_start(-theta[::-1], (downward[-1] - lowest_slope)[::-1])
        if theta[1] < low and high < theta[-2]:
            return low, high, sharpness.max(axis=1)
        span *= 1.5


def _tail_start(theta: np.ndarray, log_slope: np.ndarray) -> float:
    """Where the upper tail of the density with this log slope becomes negligible.

    No posterior has a higher log slope anywhere, so none has a heavier upper tail.
    """
    log_density = np.append(0.0, np.cumsum((log_slope[1:] + log_slope[:-1]) / 2 * np.diff(theta)))
    log_tail = np.logaddexp.accumulate(log_density[::-1])
    return float(np.interp(log_tail[-1] + math.log(_NEGLECTED_TAIL), log_tail, theta[::-1]))


@functools.lru_cache(8)
def _shaped_grid(bank: Bank, prior: ShapedPrior, counts: tuple[int, ...], finest_feature: float) -> Grid:
    """The nodes of all its parts, each weighted by that part's own density."""
    grids = [_grid_of_shape(bank, shape, np.array(counts), finest_feature) for _, shape in prior.parts]
    nodes, place = np.unique(np.concatenate([grid.nodes for grid in grids]).round(12), return_inverse=True)
    _require_few(len(nodes))
    log_weights = np.full(len(nodes), -np.inf)
    parts = [math.log(share) + grid.log_weights for (share, _), grid in zip(prior.parts, grids, strict=True)]
    np.logaddexp.at(log_weights, place, np.concatenate(parts))
    return Grid(nodes, log_weights - np.logaddexp.reduce(log_weights))


def _grid_of_shape(bank: Bank, shape: Shape, counts: np.ndarray, finest_feature: float) -> Grid:
    """The trapezoid rule in a coordinate in which the density is smooth."""
    quantiles = shape.draw(_SHARES_AT_WHOLE_SDS)
    low, high = (_far_end(bank, shape, side, counts, finest_feature) for side in (0, 1))
    sharpness = _extremes(bank, _scan(low, high, finest_feature), counts)[2].max(axis=1)
    unit = min(finest_feature, quantiles[-1] - quantiles[0])
    stretch = Stretch.over(shape.ends(), (low, high), unit)
    with np.errstate(divide="ignore", invalid="ignore"):
        narrowest = unit * np.nanmin(np.diff(stretch.u(quantiles)))  # the prior's SD, where it is least
    precision = sharpness[-1] + max(narrowest, 1e-9) ** -2
    spacing = 1 / math.sqrt(max(precision / _SPACING_IN_SDS**2, 4 * sharpness[0], unit**-2))
    first, last = stretch.u(np.array([low, high]))
    u, step = np.linspace(first, last, node_count(unit * (last - first), spacing), retstep=True)
    nodes, slope = stretch.theta(u)
    log_weights = shape.log_density(nodes) + np.log(slope * step)
    if not abs(np.logaddexp.reduce(log_weights)) < 1e-4:
        raise InputError("the prior has too much of its mass at an end of its range to be integrated.")
    return Grid(nodes, log_weights)


def _far_end(bank: Bank, shape: Shape, side: int, counts: np.ndarray, finest_feature: float) -> float:
    """Below (side 0) or above (side 1) this θ, no posterior has any mass that matters."""
    quantiles, end, sign = shape.draw(_SHARES_AT_WHOLE_SDS), shape.ends()[side], 2 * side - 1
    median, span = quantiles[len(quantiles) // 2], 3 * (quantiles[-1] - quantiles[0])
    while span < abs(end - median):
        distance = _scan(0, span, finest_feature)
        theta = median + sign * distance
        # The tail counts by its squared distance, as it does in the SE.
        log_slope = np.gradient(shape.log_density(theta) + np.log1p(distance**2), distance)
        reach = _tail_start(distance, log_slope + _extremes(bank, theta, counts)[1 - side, -1])
        if reach < 0.9 * span:
            return float(median + sign * reach)
        span *= 1.5
    return end - sign * 1e-11 * max(abs(end), 1)
