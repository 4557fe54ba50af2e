"""When a test ends."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from thetagrid.cat.belief import Belief, expected_variance, posterior
from thetagrid.cat.classification import CLASSIFICATION_RULES, Classification
from thetagrid.cat.custom.function import UserFunction, custom_step
from thetagrid.cat.custom.views import OF_TEST, Viewer, test_view, viewer
from thetagrid.cat.lanes import (
    CHANGE,
    CUSTOM,
    INFORMATION,
    NO_ITEM,
    SE,
    SE_REDUCTION,
    STEP,
    Lanes,
    active,
    ruled_out,
    stop,
)
from thetagrid.cat.ranking import Ranking
from thetagrid.cat.rig import Outline, Rig, Rule
from thetagrid.cat.selection.information import best_of_groups, ranking
from thetagrid.compiled import inline
from thetagrid.compiled.simd import aligned
from thetagrid.compiled.steps import Step
from thetagrid.irt.models import workspace
from thetagrid.layout import Variable
from thetagrid.simulation.settings import Count, Positive, SettingError, chosen_by


@inline
def _precise(lanes: Lanes, target: float) -> int:
    se, stopped = lanes.se[lanes.counts[STEP]], 0
    for lane in active(lanes):
        stopped += stop(lanes, lane, se[lane] <= target, SE)
    return stopped


@inline
def _settled(lanes: Lanes, least: float, low: float, high: float) -> int:
    step, stopped = lanes.counts[STEP], 0
    for lane in active(lanes):
        theta = lanes.theta[step, lane]
        # An estimate held by a bound has not settled.
        met = step > 1 and low < theta < high and abs(theta - lanes.theta[step - 1, lane]) < least
        stopped += stop(lanes, lane, met, CHANGE)
    return stopped


class _Remainder(NamedTuple):
    """For finding the most informative item left, whatever content and exposure rules would say."""

    table: Ranking
    every_group: np.ndarray
    blocked: np.ndarray
    work: np.ndarray


def _remainder(rig: Rig) -> _Remainder:
    groups = np.ones(rig.groups.priority.shape[1])
    return _Remainder(ranking(rig), groups, rig.lanes.blocked[0].copy(), workspace(rig.bank.items))


@inline
def _best_left(lanes: Lanes, lane: int, left: _Remainder) -> tuple[int, float]:
    step = lanes.counts[STEP]
    for word in range(len(left.blocked)):
        left.blocked[word] = ruled_out(lanes, lane, word)
    theta, taken = lanes.theta[step, lane], lanes.given[lane][:step]
    return best_of_groups(left.table, 0, left.every_group, theta, taken, left.blocked, left.work)


@inline
def _uninformative(lanes: Lanes, left: _Remainder, least: float) -> int:
    stopped = 0
    for lane in active(lanes):
        item, information = _best_left(lanes, lane, left)
        stopped += stop(lanes, lane, item != NO_ITEM and information < least, INFORMATION)
    return stopped


@inline
def _little_to_gain(lanes: Lanes, left: _Remainder, belief: Belief, least: float, scratch: np.ndarray) -> int:
    step, stopped = lanes.counts[STEP], 0
    for lane in active(lanes):
        item = _best_left(lanes, lane, left)[0]
        if item != NO_ITEM:
            variance = expected_variance(
                belief, lane, left.table.items, item, lanes.theta[step, lane], scratch, left.work
            )
            stopped += stop(lanes, lane, belief.sd[step, lane] - math.sqrt(variance) < least, SE_REDUCTION)
    return stopped


def _stopping_with(rule: Callable[..., Any]) -> Callable[..., int]:
    def ask(lanes: Lanes, source: Viewer) -> int:
        stopped = 0
        for lane in active(lanes):
            met = bool(rule(test_view(lanes, source, lane, lanes.counts[STEP], math.nan)))
            stopped += stop(lanes, lane, met, CUSTOM)
        return stopped

    return ask


class Stopping(Rule):
    """A test ends when any stated rule is met, or when no item is left."""

    max_items: Count | None = None
    """Alone, this makes a fixed-length test."""
    min_items: Count = 1
    """No rule ends a test before this."""
    se: Positive | None = None
    """Stop once the standard error is at most this."""
    information: Positive | None = None
    """Stop once no remaining item has this much information at the estimate."""
    change: Positive | None = None
    """Stop once an answer moves the estimate by less than this."""
    se_reduction: Positive | None = None
    """Stop once the most informative remaining item would lower the posterior SD by less than this."""
    classification: Annotated[Classification, chosen_by("rule", CLASSIFICATION_RULES, "ci")] | None = None
    """Stop once the examinee can be passed or failed."""
    function: UserFunction | None = None
    """Stop once your own function of (test) is true, such as "rules.py:my_rule"."""

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.max_items is None and len(self.reasons) == 2:
            raise ValueError("needs max_items, se or another rule.")
        if self.min_items > (self.max_items or self.min_items):
            raise SettingError("min_items", f"is above max_items ({self.max_items}).")
        return self

    @property
    def reasons(self) -> list[str]:
        """Those for which a test can stop."""
        rules = {
            "se": self.se,
            "information": self.information,
            "change": self.change,
            "se-reduction": self.se_reduction,
            "classified": self.classification and self.classification.rule != "none",
            "custom": self.function,
        }
        return ["max-items", "pool", *(reason for reason, stated in rules.items() if stated)]

    def variables(self) -> tuple[Variable, ...]:
        return self.classification.variables() if self.classification else ()

    def check(self, test: Outline) -> None:
        if self.min_items > len(test.bank):
            raise SettingError("stopping.min_items", f"is more than the bank's {len(test.bank)} items.")
        if self.classification:
            self.classification.check(test)
        if self.function:
            self.function.compiled(test.inputs, OF_TEST, "stopping.function")

    def install(self, rig: Rig) -> None:
        lanes, steps, scoring = rig.lanes, rig.program.stop, rig.test.scoring
        if self.se:
            steps.append(Step(_precise, lanes, self.se))
        if self.information:
            steps.append(Step(_uninformative, lanes, _remainder(rig), self.information))
        if self.change:
            bounds = (-math.inf, math.inf) if scoring.steering == "eap" else scoring.bounds(scoring.steering)
            steps.append(Step(_settled, lanes, self.change, *bounds))
        if self.se_reduction:
            belief = posterior(rig)
            steps.append(
                Step(
                    _little_to_gain,
                    lanes,
                    _remainder(rig),
                    belief,
                    self.se_reduction,
                    aligned(belief.table.prior),
                )
            )
        if self.classification:
            self.classification.install(rig)
        if self.function:
            rule = self.function.compiled(rig.test.inputs, OF_TEST, "stopping.function")
            steps.append(custom_step(_stopping_with, rule, lanes, viewer(rig)))
