"""Selection by a user's own criterion."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thetagrid.cat.custom.function import UserFunction, custom_step
from thetagrid.cat.custom.views import CRITERION, Viewer, item_view, test_view, viewer
from thetagrid.cat.lanes import STEP, Lanes, active, is_ruled_out
from thetagrid.cat.rig import Outline, Rig
from thetagrid.cat.selection.criterion import Criterion
from thetagrid.compiled.steps import Step


def _scoring_with(criterion: Callable[..., Any]) -> Callable[..., int]:
    def score(lanes: Lanes, source: Viewer, scores: np.ndarray) -> int:
        for lane in active(lanes):
            test = test_view(lanes, source, lane, lanes.counts[STEP], math.nan)
            row, doubtful = scores[lane], False
            for item in range(len(row)):
                row[item] = criterion(item_view(source, item), test)
                doubtful |= math.isnan(row[item])
            for item in range(len(row) if doubtful else 0):
                if math.isnan(row[item]) and not is_ruled_out(lanes, lane, item):
                    raise ValueError(
                        "the selection criterion returned NaN (as test.true_theta is, until the end)"
                    )
        return 0

    return score


class CustomCriterion(Criterion):
    """The highest value of your own function."""

    function: UserFunction
    """Such as "rules.py:my_criterion", a function of (item, test)."""
    needs_an_answer = False

    def check(self, test: Outline) -> None:
        self.function.compiled(test.inputs, CRITERION, "selection.function")

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        criterion = self.function.compiled(rig.test.inputs, CRITERION, "selection.function")
        return custom_step(_scoring_with, criterion, rig.lanes, viewer(rig), scores)
