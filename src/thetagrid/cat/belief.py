"""Each examinee's posterior, kept up to date for EAP and for the rules that integrate over θ."""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.cat.lanes import Lanes, active, latest
from thetagrid.cat.rig import Rig
from thetagrid.compiled import inline
from thetagrid.compiled.simd import aligned_zeros, copy_row
from thetagrid.compiled.steps import Step
from thetagrid.irt import eap, models
from thetagrid.irt.models import Items
from thetagrid.simulation.scoring import Scoring, UniformPriorSettings


class Belief(NamedTuple):
    table: eap.Quadrature
    weights: np.ndarray  # by lane and node
    scale: np.ndarray  # one over their sum
    mean: np.ndarray  # by items answered and lane
    sd: np.ndarray


@inline
def _reset(lanes: Lanes, belief: Belief) -> int:
    for lane in active(lanes):
        belief.scale[lane] = 1.0
        copy_row(belief.table.prior, belief.weights[lane])
    return 0


@inline
def _update(lanes: Lanes, belief: Belief, sums: np.ndarray) -> int:
    step, table, scale = latest(lanes), belief.table, belief.scale
    for lane in active(lanes):
        likelihood, weights = (
            table.likelihood[lanes.given[lane, step], lanes.answers[lane, step]],
            belief.weights[lane],
        )
        sums[0, lane], sums[1, lane], sums[2, lane] = eap.multiply(
            weights, scale[lane], likelihood, table.nodes, weights
        )
    # All lanes, so that the divisions are vectorised. A finished lane only repeats its last estimate.
    mean, sd, mass, first, second = belief.mean[step + 1], belief.sd[step + 1], sums[0], sums[1], sums[2]
    for lane in range(len(scale)):
        scale[lane] = 1.0 / mass[lane]
    for lane in range(len(scale)):
        mean[lane], variance = eap.moments(mass[lane], first[lane], second[lane])
        sd[lane] = math.sqrt(variance)
    return 0


def _track(rig: Rig, scoring: Scoring, steers: bool) -> Belief:
    test, lanes = rig.test, rig.lanes
    # Only a test that stops by this posterior's own SD is sure to stop before it gets narrow.
    grid = scoring.nodes(rig.bank, test.longest, test.fewest, test.se if steers else None)
    mean, sd = (lanes.theta, lanes.se) if steers else (np.zeros_like(lanes.theta), np.zeros_like(lanes.se))
    mean[0], sd[0] = scoring.prior.build().mean, scoring.prior.build().sd
    weights = aligned_zeros(rig.width, len(grid.nodes))
    belief = Belief(eap.quadrature(rig.bank, grid), weights, np.ones(rig.width), mean, sd)
    rig.program.start.append(Step(_reset, lanes, belief))
    rig.program.estimate.append(Step(_update, lanes, belief, np.ones((3, rig.width))))
    return belief


def posterior(rig: Rig, read: bool = True) -> Belief:
    """`read` says that the caller will look at its weights, and not only at its mean and SD."""
    rig.reads_posterior |= read
    return rig.shared("posterior", lambda: _track(rig, rig.test.scoring, rig.test.scoring.steering == "eap"))


def likelihood(rig: Rig) -> Belief:
    """The likelihood alone, over the stated grid or else over `scoring.range`."""
    span = rig.test.scoring.grid or rig.test.scoring.range
    flat = rig.test.scoring.model_copy(update={"prior": UniformPriorSettings(low=span.low, high=span.high)})
    return rig.shared("likelihood", lambda: _track(rig, flat, steers=False))


@inline
def after_answer(
    belief: Belief, lane: int, item: int, category: int, scratch: np.ndarray
) -> tuple[float, float]:
    """The mean and variance that one more answer would give."""
    row = belief.table.likelihood[item, category]
    return eap.moments(*eap.multiply(belief.weights[lane], 1.0, row, belief.table.nodes, scratch))


@inline
def expected_variance(
    belief: Belief, lane: int, items: Items, item: int, theta: float, scratch: np.ndarray, work: np.ndarray
) -> float:
    """The posterior variance after an item, averaged over its answers by their probabilities at `theta`."""
    models.evaluate(items, item, theta, False, work)
    variance = 0.0
    for category in range(items.categories[item]):
        variance += work[category, 0] * after_answer(belief, lane, item, category, scratch)[1]
    return variance
