"""Estimators that maximise over a bounded range: ML, MAP and Warm's weighted likelihood (WLE).

The objective's gradient is summed over the responses on a fine grid, which brackets every peak. Between nodes
it is the polynomial through the nearest sixteen, good to about eight digits, so no item is evaluated again.
The highest peak wins, and the result is the global maximum. A bound counts as a peak when the objective
rises towards it, as it does under ML for an all-right or all-wrong pattern.
"""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, kernel, unsigned
from thetagrid.compiled.simd import (
    WIDTH,
    aligned,
    aligned_zeros,
    at_least,
    copy_row,
    load,
    lowest_bit,
    maximum,
    padded,
    splat,
    store,
    total,
)
from thetagrid.irt import curves
from thetagrid.irt.bank import Bank
from thetagrid.irt.models import MISSING
from thetagrid.irt.scoring.grid import node_count
from thetagrid.irt.scoring.priors import Prior, ShapedPrior, Stretch

ESTIMATORS = ("map", "ml", "wle")

# In units of 1 / slope. An item's curves are smooth within π of those units.
_SPACING = 0.28
_TOLERANCE = 1e-6  # of a step, in nodes; the secant method then leaves a far smaller error
_TIE = 1e-5  # of two peaks whose heights differ by less, the one at the lower θ wins
_LEAST_INFORMATION = 1e-300
_VALUES_AT_ONCE = 1_000_000
# Rows of a person's running sums over the nodes. Only the WLE has the last.
_SCORE, _INFORMATION, _WARM = range(3)

# Barycentric interpolation: the nodes about an interval from 0 to 1, and their weights.
_NEIGHBOURS = np.arange(1.0 - WIDTH, 1.0 + WIDTH)
_WEIGHTS = np.array([(-1.0) ** k * math.comb(2 * WIDTH - 1, k) for k in range(2 * WIDTH)])


class Objective(NamedTuple):
    """The nodes run from `low` to `high`, and for one vector more on each side. A place counts nodes."""

    low: float
    high: float
    spacing: float
    uneven_nodes: np.ndarray  # empty if they are `spacing` apart
    prior: np.ndarray  # the running sums before any response
    scores: np.ndarray  # by item, category and node
    information: np.ndarray  # by item, row and node: the information and, for the WLE, Warm's J


def nodes_within(bank: Bank, low: float, high: float) -> int:
    return padded(node_count(high - low, _SPACING / max(bank.steepness().max(), 1.0)))


def _nodes_of_shape(bank: Bank, prior: ShapedPrior, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes that crowd towards the prior's ends, and the rate at which θ changes at each."""
    steepness = max(bank.steepness().max(), 1.0)
    if len(prior.parts) > 1:  # one part gives way to another as a logistic curve does
        steepness = max(
            steepness, 2 * np.abs(prior.derivatives(np.linspace(low, high, 4001), 1e-4)[1]).max() ** 0.5
        )
    stretch = Stretch.over((prior.low, prior.high), (low, high), 1 / steepness)
    first, last = stretch.u(np.array([low, high]))
    inside = padded(node_count(last - first, _SPACING))
    return stretch.theta(first + (last - first) / (inside - 1) * np.arange(-WIDTH, inside + WIDTH))


def objective(bank: Bank, estimator: str, prior: Prior, low: float = -4.0, high: float = 4.0) -> Objective:
    inside = nodes_within(bank, low, high)
    spacing, weighted = (high - low) / (inside - 1), estimator == "wle"
    nodes, rate, uneven_nodes = low + spacing * np.arange(-WIDTH, inside + WIDTH), None, np.zeros(0)
    prior_score = prior_precision = np.zeros(1)
    if estimator == "map" and isinstance(prior, ShapedPrior):
        uneven_nodes, rate = nodes, _ = _nodes_of_shape(bank, prior, low, high)
        prior_score, bend = prior.derivatives(nodes, 1e-3 * rate)
        prior_precision = np.maximum(-bend, 0)
    elif estimator == "map" and not isinstance(prior, ShapedPrior):
        prior_score, prior_precision = prior.precision * (prior.mean - nodes), np.array([prior.precision])

    scores = aligned_zeros(len(bank), bank.categories.max(), len(nodes))
    information = aligned_zeros(len(bank), 1 + weighted, len(nodes))
    step = max(_VALUES_AT_ONCE // scores[..., 0].size, 1)
    for part in (slice(first, first + step) for first in range(0, len(nodes), step)):
        probability, score, score_slope = curves.curves(bank.items, nodes[part])
        scores[..., part], information[:, 0, part] = score, (probability * score**2).sum(axis=1)
        if weighted:  # J = Σ P′P″/P
            information[:, 1, part] = (probability * score * (score**2 + score_slope)).sum(axis=1)

    before = np.zeros((2 + weighted, len(nodes)))
    before[_SCORE], before[_INFORMATION] = prior_score, prior_precision
    if rate is not None:  # the gradient is taken along the nodes
        scores *= rate
        before[_SCORE] *= rate
    return Objective(float(low), float(high), spacing, uneven_nodes, aligned(before), scores, information)


def running_sums(goal: Objective, *shape: int) -> np.ndarray:
    """Room for `add_response`."""
    return aligned_zeros(*shape, *goal.prior.shape)


@inline
def clear(goal: Objective, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        copy_row(goal.prior[row], sums[row])


@inline
def tilt_prior(tilts: np.ndarray, index: int, sums: np.ndarray) -> None:
    """Multiply the prior by exp(tilt · θ), if people have tilts."""
    for node in range(sums.shape[1] if len(tilts) else 0):
        sums[_SCORE, node] += tilts[index]


@inline
def _add_row(terms: np.ndarray, sums: np.ndarray) -> None:
    for start in range(0, len(sums), WIDTH):
        store(sums, start, load(sums, start) + load(terms, start))


@inline
def add_response(goal: Objective, item: int, category: int, sums: np.ndarray) -> None:
    _add_row(goal.scores[item, category], sums[_SCORE])
    for row in range(goal.information.shape[1]):
        _add_row(goal.information[item, row], sums[_INFORMATION + row])


@inline
def _between_nodes(row: np.ndarray, place: float) -> float:
    node = unsigned(place)
    within, first = splat(max(place - node, 1e-100)), unsigned(node + 1 - WIDTH)
    left = load(_WEIGHTS, 0) / (within - load(_NEIGHBOURS, 0))
    right = load(_WEIGHTS, WIDTH) / (within - load(_NEIGHBOURS, WIDTH))
    return total(left * load(row, first) + right * load(row, first + WIDTH)) / total(left + right)


@inline
def _gradient(sums: np.ndarray, place: float) -> float:
    gradient = _between_nodes(sums[_SCORE], place)
    if len(sums) > _WARM:
        information = max(_between_nodes(sums[_INFORMATION], place), _LEAST_INFORMATION)
        gradient += _between_nodes(sums[_WARM], place) / (information + information)
    return gradient


@inline
def _gradient_at_node(sums: np.ndarray, node: int) -> float:
    gradient = sums[_SCORE, node]
    if len(sums) > _WARM:
        gradient += sums[_WARM, node] / (2 * max(sums[_INFORMATION, node], _LEAST_INFORMATION))
    return gradient


@inline
def _falling(sums: np.ndarray, start: int) -> np.uint64:
    """A bit for each of a vector's nodes where the gradient is not above 0. Its sign needs no division."""
    gradient = load(sums[_SCORE], start)
    if len(sums) > _WARM:
        information = maximum(load(sums[_INFORMATION], start), splat(_LEAST_INFORMATION))
        gradient = gradient * (information + information) + load(sums[_WARM], start)
    return at_least(splat(0.0), gradient)


@inline
def _root(sums: np.ndarray, node: int) -> float:
    """The place of the peak before a node, by the secant method, bisecting when that strays or stalls."""
    low, high = node - 1.0, node + 0.0
    former, former_gradient = low, _gradient_at_node(sums, node - 1)
    place, gradient = high, _gradient_at_node(sums, node)
    longest = 4.0
    while True:
        step = gradient * (former - place) / (gradient - former_gradient)
        if not (low <= place + step <= high and abs(step) <= longest):
            step = (low + high) / 2.0 - place
        former, former_gradient, place, longest = place, gradient, place + step, longest / 2.0
        if abs(step) < _TOLERANCE:
            return place
        gradient = _gradient(sums, place)
        low, high = (place, high) if gradient > 0.0 else (low, place)


@inline
def _is_higher(sums: np.ndarray, start: float, end: float) -> bool:
    """Whether the objective is higher at `end`. The WLE has only a gradient, so integrate that."""
    rise = doubt = 0.0
    for node in range(int(start), int(end) + 1):
        rise += _gradient_at_node(sums, node)
        doubt += abs(_gradient_at_node(sums, node + 1) - _gradient_at_node(sums, node))
    if abs(rise) > doubt + abs(_gradient_at_node(sums, int(start))) + abs(_gradient_at_node(sums, int(end))):
        return rise > 0.0
    panels, rise = int(end - start) + 1, 0.0
    for point in range(2 * panels):  # two-point Gauss-Legendre
        share = (point // 2 + 0.5 + (point % 2 - 0.5) / math.sqrt(3.0)) / panels
        rise += _gradient(sums, start + (end - start) * share)
    return rise > _TIE


@inline
def maximise(goal: Objective, sums: np.ndarray) -> tuple[float, float]:
    """θ and SE, once `sums` has been cleared and has taken in the responses."""
    end = sums.shape[1] - WIDTH
    best, whole, one = math.nan, np.uint64(2**WIDTH - 1), np.uint64(1)
    rose = one  # as if rising below the range, and falling above it
    for start in range(WIDTH, end + 1, WIDTH):
        falling = _falling(sums, start) if start < end else whole
        rising = falling ^ whole
        turns, rose = (rising << one | rose) & falling, rising >> np.uint64(WIDTH - 1)
        while turns:
            node, turns = start + unsigned(lowest_bit(turns)), turns & (turns - one)
            place = _root(sums, node) if WIDTH < node < end else min(node, end - 1) + 0.0
            if math.isnan(best) or _is_higher(sums, best, place):
                best = place
    theta = goal.low + goal.spacing * (best - WIDTH) if best < end - 1 else goal.high
    if len(goal.uneven_nodes) and WIDTH < best < end - 1:
        theta = _between_nodes(goal.uneven_nodes, best)
    return theta, 1.0 / math.sqrt(max(_between_nodes(sums[_INFORMATION], best), _LEAST_INFORMATION))


@kernel
def _score(goal: Objective, responses: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    for person in range(len(responses)):
        clear(goal, sums)
        informed = goal.prior[_INFORMATION, 0] > 0.0
        for item in range(responses.shape[1]):
            if responses[person, item] != MISSING:
                add_response(goal, item, responses[person, item], sums)
                informed = True
        out[0, person], out[1, person] = maximise(goal, sums) if informed else (math.nan, math.nan)


def modes(responses: np.ndarray, goal: Objective) -> tuple[np.ndarray, np.ndarray]:
    """θ and SE for responses by person and item. With none, MAP gives the prior and the others NaN."""
    out = np.empty((2, len(responses)))
    _score(goal, np.require(responses, np.int8, ["C", "W"]), running_sums(goal), out)
    return out[0], out[1]
