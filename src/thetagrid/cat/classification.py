"""Pass or fail: rules that stop once the decision is safe, and how often it is right."""

import math
from statistics import NormalDist
from typing import Annotated

import numpy as np
from pydantic import Field

from thetagrid.cat.estimation import follow_mode
from thetagrid.cat.lanes import CLASSIFIED, OCCUPIED, STEP, Lanes, active, latest, stop
from thetagrid.cat.rig import Outline, Rig, Rule
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.irt import curves, models, modes
from thetagrid.irt.models import Items, workspace
from thetagrid.layout import Variable
from thetagrid.simulation.settings import Number, Positive, SettingError, Theta

ErrorRate = Annotated[Number, Field(gt=0, lt=0.5)]
_DECISIONS = (
    Variable("accuracy", "Share of examinees classified correctly"),
    Variable("conditional_accuracy", "Share classified correctly at this θ", ("theta",)),
    Variable("pass_rate", "Share of examinees who pass"),
    Variable("false_pass", "Share of all examinees who pass but are below the cut"),
    Variable("false_fail", "Share of all examinees who fail but are at or above the cut"),
)


@inline
def _note_decisions(
    lanes: Lanes, evidence: np.ndarray, needed: float, cut: float, notes: tuple[np.ndarray, ...]
) -> int:
    """`evidence` is by items answered and lane."""
    for lane in range(lanes.counts[OCCUPIED]):
        passes, deserves = evidence[lanes.length[lane], lane] >= needed, lanes.true_theta[lane] >= cut
        notes[0][lane] = notes[1][lane] = passes == deserves
        notes[2][lane], notes[3][lane], notes[4][lane] = (
            passes,
            passes and not deserves,
            deserves and not passes,
        )
    return 0


class Classification(Rule):
    """Never stops a test; passes those whose final estimate reaches the cut."""

    rule: str = "ci"
    cut: Theta
    """The pass mark, on θ."""

    def variables(self) -> tuple[Variable, ...]:
        return _DECISIONS

    def install(self, rig: Rig) -> None:
        self._decide(rig, rig.lanes.theta, self.cut)

    def _decide(self, rig: Rig, evidence: np.ndarray, needed: float) -> None:
        notes = tuple(rig.notes[variable.name] for variable in _DECISIONS)
        rig.program.finish.append(Step(_note_decisions, rig.lanes, evidence, needed, self.cut, notes))


@inline
def _interval_clear(lanes: Lanes, cut: float, z: float) -> int:
    step, stopped = lanes.counts[STEP], 0
    for lane in active(lanes):
        stopped += stop(
            lanes, lane, abs(lanes.theta[step, lane] - cut) > z * lanes.se[step, lane], CLASSIFIED
        )
    return stopped


class ConfidenceInterval(Classification):
    """Stops once the estimate's confidence interval excludes the cut."""

    confidence: Annotated[Number, Field(gt=0, lt=1)] = 0.95
    """Of the two-sided interval."""

    def install(self, rig: Rig) -> None:
        super().install(rig)
        z = -NormalDist().inv_cdf((1 - self.confidence) / 2)
        rig.program.stop.append(Step(_interval_clear, rig.lanes, self.cut, z))


@inline
def _add_log_ratio(lanes: Lanes, by_answer: np.ndarray, ratio: np.ndarray) -> int:
    last = latest(lanes)
    for lane in active(lanes):
        ratio[last + 1, lane] = (
            ratio[last, lane] + by_answer[lanes.given[lane, last], lanes.answers[lane, last]]
        )
    return 0


@inline
def _ratio_decisive(lanes: Lanes, ratio: np.ndarray, fail: float, succeed: float) -> int:
    stopped = 0
    for lane in active(lanes):
        stopped += stop(lanes, lane, not fail < ratio[lanes.counts[STEP], lane] < succeed, CLASSIFIED)
    return stopped


class ProbabilityRatio(Classification):
    """Wald's sequential probability ratio test of cut + delta against cut − delta."""

    delta: Positive = 0.2
    """Half the width of the region of indifference."""
    alpha: ErrorRate = 0.05
    """The chance of passing someone at cut − delta."""
    beta: ErrorRate = 0.05
    """The chance of failing someone at cut + delta."""

    def _track(self, rig: Rig, ratio: np.ndarray) -> None:
        logs = curves.log_probabilities(rig.bank.items, self.cut + np.array([-self.delta, self.delta]))
        rig.program.estimate.append(Step(_add_log_ratio, rig.lanes, logs[..., 1] - logs[..., 0], ratio))

    def install(self, rig: Rig) -> None:
        fail, succeed = math.log(self.beta / (1 - self.alpha)), math.log((1 - self.beta) / self.alpha)
        ratio = np.zeros_like(rig.lanes.theta)
        self._track(rig, ratio)
        rig.program.stop.append(Step(_ratio_decisive, rig.lanes, ratio, fail, succeed))
        self._decide(rig, ratio, (fail + succeed) / 2)


@inline
def _add_highest_likelihood(
    lanes: Lanes,
    goal: modes.Objective,
    items: Items,
    sums: np.ndarray,
    work: np.ndarray,
    above: int,
    ratio: np.ndarray,
) -> int:
    """Run first for the side above the cut, then for the side below."""
    count = lanes.counts[STEP]
    for lane in active(lanes):
        theta, log_likelihood = follow_mode(lanes, lane, goal, sums)[0], 0.0
        for step in range(count):
            models.evaluate(items, lanes.given[lane, step], theta, False, work)
            log_likelihood += math.log(max(work[lanes.answers[lane, step], 0], 1e-300))
        ratio[count, lane] = log_likelihood if above else ratio[count, lane] - log_likelihood
    return 0


class GeneralisedRatio(ProbabilityRatio):
    """As `sprt`, with the highest likelihood within `scoring.range` on each side of that region."""

    def check(self, test: Outline) -> None:
        if (
            not test.scoring.range.low
            < self.cut - self.delta
            < self.cut + self.delta
            < test.scoring.range.high
        ):
            raise SettingError("stopping.classification", "cut ± delta must lie inside scoring.range.")

    def _track(self, rig: Rig, ratio: np.ndarray) -> None:
        scoring, items = rig.test.scoring, rig.bank.items
        for above, ends in (
            (1, (self.cut + self.delta, scoring.range.high)),
            (0, (scoring.range.low, self.cut - self.delta)),
        ):
            goal = modes.objective(rig.bank, "ml", scoring.prior.build(), *ends)
            sums = modes.running_sums(goal, rig.width)
            rig.program.estimate.append(
                Step(_add_highest_likelihood, rig.lanes, goal, items, sums, workspace(items), above, ratio)
            )


CLASSIFICATION_RULES: dict[str, type[Classification]] = {
    "ci": ConfidenceInterval,
    "sprt": ProbabilityRatio,
    "glr": GeneralisedRatio,
    "none": Classification,
}
