"""Estimators that maximise over a bounded range: ML, MAP and Warm's weighted likelihood (WLE).

The objective's gradient is tabulated on a grid fine enough to bracket every peak. Each peak is then
found exactly and the highest wins, so the result is the global maximum. A bound counts as a peak
when the objective rises towards it, as it does under ML for an all-right or all-wrong pattern.
"""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, kernel
from thetagrid.irt import curves, models
from thetagrid.irt.bank import Bank
from thetagrid.irt.grid import MOST_NODES, Prior
from thetagrid.irt.models import MISSING, Items

ESTIMATORS = ("map", "ml", "wle")
_TOLERANCE = 1e-9
_LEAST_INFORMATION = 1e-300
# Rows of a person's running sums over the nodes.
_SCORE, _INFORMATION, _WARM = range(3)


class Objective(NamedTuple):
    nodes: np.ndarray
    terms: np.ndarray  # what an answer adds to the running sums, by item, category, row and node
    prior_mean: float
    prior_precision: float  # 0 for ML and WLE
    weighted: int  # 1 for the WLE


@inline
def _warm_term(probability: float, score: float, score_slope: float) -> float:
    """A category's part of Warm's J = Σ P′P″/P."""
    return probability * score * (score * score + score_slope)


def objective(bank: Bank, estimator: str, prior: Prior, low: float = -4.0, high: float = 4.0) -> Objective:
    points = math.ceil((high - low) * max(2 * bank.steepness().max(), 4.0)) + 1
    nodes = np.linspace(low, high, min(points, MOST_NODES))
    table = curves.curves(bank.items, nodes)
    rows = [table.score]
    if estimator == "wle":
        rows += [bank.information(nodes)[:, None], np.sum(_warm_term(*table), axis=1, keepdims=True)]  # type: ignore[arg-type]
    terms = np.ascontiguousarray(np.stack(np.broadcast_arrays(*rows), axis=2))
    precision = float(prior.precision) if estimator == "map" else 0.0
    return Objective(nodes, terms, float(prior.mean), precision, int(estimator == "wle"))


def running_sums(goal: Objective) -> np.ndarray:
    """Room for `maximise` to work in."""
    return np.zeros(goal.terms.shape[2:])


@inline
def add_answer(goal: Objective, item: int, category: int, first: bool, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        for node in range(len(goal.nodes)):
            sums[row, node] = goal.terms[item, category, row, node] + (0.0 if first else sums[row, node])


@inline
def _penalty_slope(goal: Objective, theta: float, information: float, warm: float) -> float:
    if goal.weighted:
        return warm / (2.0 * max(information, _LEAST_INFORMATION))
    return -goal.prior_precision * (theta - goal.prior_mean)


@inline
def _penalty_slope_at(goal: Objective, sums: np.ndarray, node: int) -> float:
    information, warm = (sums[_INFORMATION, node], sums[_WARM, node]) if goal.weighted else (0.0, 0.0)
    return _penalty_slope(goal, goal.nodes[node], information, warm)


@inline
def _gradient(
    goal: Objective, items: Items, given: np.ndarray, answers: np.ndarray, theta: float, work: np.ndarray
) -> tuple[float, float, float]:
    """The objective's gradient, (log L)″ and the test information."""
    score = score_slope = information = warm = 0.0
    for step in range(len(given)):
        information += models.information(items, given[step], theta, work)
        score += work[answers[step], 1]
        score_slope += work[answers[step], 2]
        if goal.weighted:
            for k in range(items.categories[given[step]]):
                warm += _warm_term(work[k, 0], work[k, 1], work[k, 2])
    return score + _penalty_slope(goal, theta, information, warm), score_slope, information


@inline
def _rise(
    goal: Objective,
    items: Items,
    given: np.ndarray,
    answers: np.ndarray,
    start: float,
    end: float,
    work: np.ndarray,
) -> float:
    """How much higher the objective is at `end`. The WLE has only a gradient, so integrate that."""
    panels = int((end - start) / (goal.nodes[1] - goal.nodes[0])) + 1
    width = (end - start) / panels
    rise = 0.0
    for point in range(2 * panels):  # two-point Gauss-Legendre
        theta = start + width * (point // 2 + 0.5 + (point % 2 - 0.5) / math.sqrt(3.0))
        rise += _gradient(goal, items, given, answers, theta, work)[0]
    return rise * width / 2.0


@inline
def _refine(
    goal: Objective,
    items: Items,
    given: np.ndarray,
    answers: np.ndarray,
    bracket: tuple[float, float],
    theta: float,
    penalty_bend: float,
    work: np.ndarray,
) -> tuple[float, float]:
    """Newton's method, bisecting when it strays or stalls. Returns the root and the information there."""
    low, high = bracket
    last_step = 2.0 * (high - low)
    while True:
        gradient, bend, information = _gradient(goal, items, given, answers, theta, work)
        low, high = (theta, high) if gradient > 0.0 else (low, theta)
        step = -gradient / (bend + penalty_bend)
        if not (low <= theta + step <= high and abs(step) <= last_step / 2.0):
            step = (low + high) / 2.0 - theta
        theta, last_step = theta + step, abs(step)
        if last_step < _TOLERANCE:
            return theta, information


@inline
def maximise(
    goal: Objective, items: Items, given: np.ndarray, answers: np.ndarray, sums: np.ndarray, work: np.ndarray
) -> tuple[float, float]:
    """θ and SE, once `add_answer` has put each of the `answers` to the `given` items into `sums`."""
    last = len(goal.nodes) - 1
    best, best_information = math.nan, 0.0
    before, penalty_before = 1.0, 0.0  # as if rising below the range and falling above it
    for node in range(last + 2):
        penalty = _penalty_slope_at(goal, sums, min(node, last))
        gradient = sums[_SCORE, node] + penalty if node <= last else -1.0
        if before > 0.0 >= gradient:
            low, high = goal.nodes[max(node - 1, 0)], goal.nodes[min(node, last)]
            guess = low + (high - low) * before / (before - gradient)
            bend = (penalty - penalty_before) / (goal.nodes[1] - goal.nodes[0])
            theta, information = _refine(goal, items, given, answers, (low, high), guess, bend, work)
            if math.isnan(best) or _rise(goal, items, given, answers, best, theta, work) > 0.0:
                best, best_information = theta, information
        before, penalty_before = gradient, penalty
    return best, 1.0 / math.sqrt(max(best_information + goal.prior_precision, _LEAST_INFORMATION))


@kernel
def _score(
    goal: Objective,
    items: Items,
    responses: np.ndarray,
    record: np.ndarray,
    sums: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    for person in range(len(responses)):
        count = 0
        for item in range(responses.shape[1]):
            if responses[person, item] != MISSING:
                add_answer(goal, item, responses[person, item], count == 0, sums)
                record[0, count], record[1, count] = item, responses[person, item]
                count += 1
        if count:
            out[0, person], out[1, person] = maximise(
                goal, items, record[0][:count], record[1][:count], sums, work
            )


def modes(bank: Bank, responses: np.ndarray, goal: Objective) -> tuple[np.ndarray, np.ndarray]:
    """θ and SE for responses by person and item. Without answers, MAP gives the prior and the others NaN."""
    out = np.full((2, len(responses)), np.nan)
    if goal.prior_precision:
        out[0], out[1] = np.clip(goal.prior_mean, *goal.nodes[[0, -1]]), goal.prior_precision**-0.5
    record = np.zeros((2, len(bank)), dtype=np.int64)
    responses = np.require(responses, np.int8, ["C", "W"])
    _score(goal, bank.items, responses, record, running_sums(goal), models.workspace(bank.items), out)
    return out[0], out[1]
