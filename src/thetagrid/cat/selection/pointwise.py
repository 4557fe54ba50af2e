"""Criteria built on information at the current estimate."""

import numpy as np

from thetagrid.cat.lanes import STEP, Lanes, active, fresh_key, is_ruled_out, latest
from thetagrid.cat.rig import Outline, Rig
from thetagrid.cat.selection.criterion import Criterion, score_information
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.irt import models
from thetagrid.irt.models import Items, workspace
from thetagrid.simulation import streams
from thetagrid.simulation.settings import SettingError


@inline
def _category_information(lanes: Lanes, items: Items, work: np.ndarray, scores: np.ndarray) -> int:
    if lanes.counts[STEP]:
        for lane in active(lanes):
            theta, chosen = lanes.theta[lanes.counts[STEP], lane], lanes.answers[lane, latest(lanes)]
            for item in range(scores.shape[1]):
                information = models.information(items, item, theta, work)
                scores[lane, item] = information * work[chosen, 0]
    return 0


class CategoryInformation(Criterion):
    """De Ayala's: information, times the probability of the category chosen on the previous item."""

    seconds_per_candidate = 2e-8

    def check(self, test: Outline) -> None:
        if np.ptp(test.bank.categories):
            raise SettingError(
                "selection.rule", "category-info needs items that all have the same categories."
            )

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        return Step(_category_information, rig.lanes, rig.bank.items, workspace(rig.bank.items), scores)


@inline
def _progressive(lanes: Lanes, items: Items, work: np.ndarray, scores: np.ndarray) -> int:
    share = lanes.counts[STEP] / lanes.answers.shape[1]
    for lane in active(lanes):
        score_information(lanes, lane, items, work, scores)
        row, key, most = scores[lane], fresh_key(lanes, lane), 0.0
        for item in range(len(row)):
            if row[item] > most and not is_ruled_out(lanes, lane, item):
                most = row[item]
        for item in range(len(row)):
            row[item] = (1.0 - share) * most * streams.uniform(key, item + 2) + share * row[item]
    return 0


class Progressive(Criterion):
    """A blend that moves from random to maximum information as the test goes on. Needs `max_items`."""

    needs_an_answer = False

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        return Step(_progressive, rig.lanes, rig.bank.items, workspace(rig.bank.items), scores)
