"""Criteria that are averaged over θ, weighted by the likelihood or the posterior."""

import math

import numpy as np

from thetagrid.cat import belief
from thetagrid.cat.belief import Belief
from thetagrid.cat.lanes import STEP, Lanes, active
from thetagrid.cat.rig import Rig
from thetagrid.cat.selection.criterion import Criterion
from thetagrid.compiled import inline
from thetagrid.compiled.simd import WIDTH, aligned, load, splat, total
from thetagrid.compiled.steps import Step
from thetagrid.irt import curves, models
from thetagrid.irt.models import Items, workspace


@inline
def _mean_of(values: np.ndarray, weighting: Belief, lane: int) -> float:
    weights, sums = weighting.weights[lane], splat(0.0)
    for start in range(0, len(values), WIDTH):
        sums = sums + load(weights, start) * load(values, start)
    return total(sums) * weighting.scale[lane]


@inline
def _weighted_information(
    lanes: Lanes, weighting: Belief, information: np.ndarray, scores: np.ndarray
) -> int:
    for item in range(scores.shape[1]):  # outermost, so that each row of the table is fetched once
        for lane in active(lanes):
            scores[lane, item] = _mean_of(information[item], weighting, lane)
    return 0


@inline
def _weighted_divergence(
    lanes: Lanes,
    weighting: Belief,
    items: Items,
    log_probability: np.ndarray,
    work: np.ndarray,
    scores: np.ndarray,
) -> int:
    """`work` is by lane. Separate loops let the processor overlap the lanes' logarithms and sums."""
    theta = lanes.theta[lanes.counts[STEP]]
    for item in range(scores.shape[1]):
        for lane in active(lanes):
            models.evaluate(items, item, theta[lane], False, work[lane])
            scores[lane, item] = 0.0
        for k in range(items.categories[item]):
            for lane in active(lanes):
                work[lane, k, 1] = math.log(max(work[lane, k, 0], 1e-300))
            for lane in active(lanes):
                mean_log = _mean_of(log_probability[item, k], weighting, lane)
                scores[lane, item] += work[lane, k, 0] * (work[lane, k, 1] - mean_log)
    return 0


class LikelihoodInformation(Criterion):
    """Information averaged over the likelihood."""

    def weighting(self, rig: Rig) -> Belief:
        return belief.likelihood(rig)

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        weighting = self.weighting(rig)
        return Step(
            _weighted_information,
            rig.lanes,
            weighting,
            aligned(rig.bank.information(weighting.table.nodes)),
            scores,
        )


class PosteriorInformation(LikelihoodInformation):
    """Information averaged over the posterior."""

    def weighting(self, rig: Rig) -> Belief:
        return belief.posterior(rig)


class KullbackLeibler(LikelihoodInformation):
    """Kullback-Leibler divergence from the current estimate, averaged over the likelihood."""

    seconds_per_candidate = 3e-8

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        weighting, items = self.weighting(rig), rig.bank.items
        log_probability = aligned(curves.log_probabilities(items, weighting.table.nodes))
        work = np.tile(workspace(items), (rig.width, 1, 1))
        return Step(_weighted_divergence, rig.lanes, weighting, items, log_probability, work, scores)


class PosteriorKullbackLeibler(KullbackLeibler, PosteriorInformation):
    """Kullback-Leibler divergence from the current estimate, averaged over the posterior."""
