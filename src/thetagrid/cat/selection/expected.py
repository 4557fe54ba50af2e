"""Criteria that look ahead over the possible answers to each item."""

from typing import Literal

import numpy as np

from thetagrid.cat.belief import Belief, after_answer, expected_variance, posterior
from thetagrid.cat.lanes import STEP, Lanes, active
from thetagrid.cat.rig import Rig
from thetagrid.cat.selection.criterion import Criterion
from thetagrid.compiled import inline
from thetagrid.compiled.simd import aligned
from thetagrid.compiled.steps import Step
from thetagrid.irt import models
from thetagrid.irt.models import Items, workspace


@inline
def _expected_information(
    lanes: Lanes,
    belief: Belief,
    items: Items,
    observed: int,
    scratch: np.ndarray,
    work: np.ndarray,
    scores: np.ndarray,
) -> int:
    theta, now, then = lanes.theta[lanes.counts[STEP]], work[0], work[1]
    for item in range(scores.shape[1]):
        for lane in active(lanes):
            models.evaluate(items, item, theta[lane], False, now)
            expected = 0.0
            for k in range(items.categories[item]):
                fisher = models.information(
                    items, item, after_answer(belief, lane, item, k, scratch)[0], then
                )
                expected += now[k, 0] * (-then[k, 2] if observed else fisher)
            scores[lane, item] = expected
    return 0


class ExpectedInformation(Criterion):
    """The item's information at the EAP that each answer would give, averaged over the answers."""

    information: Literal["observed", "fisher"] = "observed"
    seconds_per_candidate = 8e-8

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        belief, items, observed = posterior(rig), rig.bank.items, int(self.information == "observed")
        work = np.stack([workspace(items)] * 2)
        return Step(
            _expected_information,
            rig.lanes,
            belief,
            items,
            observed,
            aligned(belief.table.prior),
            work,
            scores,
        )


@inline
def _expected_variance(
    lanes: Lanes, belief: Belief, items: Items, scratch: np.ndarray, work: np.ndarray, scores: np.ndarray
) -> int:
    theta = lanes.theta[lanes.counts[STEP]]
    for item in range(scores.shape[1]):
        for lane in active(lanes):
            scores[lane, item] = -expected_variance(belief, lane, items, item, theta[lane], scratch, work)
    return 0


class ExpectedVariance(Criterion):
    """The least posterior variance, averaged over the answers."""

    seconds_per_candidate = 4e-8

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        belief, items = posterior(rig), rig.bank.items
        return Step(
            _expected_variance,
            rig.lanes,
            belief,
            items,
            aligned(belief.table.prior),
            workspace(items),
            scores,
        )
