"""The estimates that steer a test, and those that it reports."""

from functools import partial

import numpy as np

from thetagrid.cat.belief import Belief, posterior
from thetagrid.cat.lanes import OCCUPIED, STEP, Lanes, active, latest
from thetagrid.cat.rig import Rig
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.irt import modes
from thetagrid.irt.curves import curves
from thetagrid.layout import Variable
from thetagrid.simulation.scoring import Scoring

_BOUNDED = (
    Variable("at_bound", "Share of final estimates on a bound of the range"),
    Variable("extreme_patterns", "Share of tests answered all right or all wrong"),
)


@inline
def follow_mode(lanes: Lanes, lane: int, goal: modes.Objective, sums: np.ndarray) -> tuple[float, float]:
    """Take in the latest answer, and return the new mode and its SE. `sums` is by lane."""
    step = latest(lanes)
    if step == 0:
        modes.clear(goal, sums[lane])
    modes.add_answer(goal, lanes.given[lane, step], lanes.answers[lane, step], sums[lane])
    return modes.maximise(goal, sums[lane])


@inline
def _steer_by_mode(lanes: Lanes, goal: modes.Objective, sums: np.ndarray) -> int:
    step = lanes.counts[STEP]
    for lane in active(lanes):
        lanes.theta[step, lane], lanes.se[step, lane] = follow_mode(lanes, lane, goal, sums)
    return 0


@inline
def _report_mode(lanes: Lanes, recorded: np.ndarray, goal: modes.Objective, sums: np.ndarray) -> int:
    for lane in range(lanes.counts[OCCUPIED]):
        modes.clear(goal, sums)
        count = 0
        for length in recorded:
            if count < lanes.length[lane]:
                while count < min(length, lanes.length[lane]):
                    modes.add_answer(goal, lanes.given[lane, count], lanes.answers[lane, count], sums)
                    count += 1
                lanes.theta[count, lane], lanes.se[count, lane] = modes.maximise(goal, sums)
    return 0


@inline
def _report_mean(lanes: Lanes, recorded: np.ndarray, belief: Belief) -> int:
    for lane in range(lanes.counts[OCCUPIED]):
        for length in recorded:
            count = min(length, lanes.length[lane])
            lanes.theta[count, lane], lanes.se[count, lane] = belief.mean[count, lane], belief.sd[count, lane]
    return 0


@inline
def _count_extremes(
    lanes: Lanes, low: float, high: float, ends: np.ndarray, at_bound: np.ndarray, extreme: np.ndarray
) -> int:
    for lane in range(lanes.counts[OCCUPIED]):
        length, lowest, highest = lanes.length[lane], 0, 0
        for step in range(length):
            lowest += lanes.answers[lane, step] == ends[0, lanes.given[lane, step]]
            highest += lanes.answers[lane, step] == ends[1, lanes.given[lane, step]]
        at_bound[lane] = not low < lanes.theta[length, lane] < high
        extreme[lane] = max(lowest, highest) == length
    return 0


def estimation_variables(scoring: Scoring) -> tuple[Variable, ...]:
    return () if scoring.estimator == "eap" else _BOUNDED


def install_estimation(rig: Rig) -> None:
    scoring, lanes, items = rig.test.scoring, rig.lanes, rig.bank.items
    goals = {
        name: rig.table((name, scoring.prior, scoring.range), partial(scoring.objective, rig.bank, name))
        for name in {scoring.steering, scoring.estimator} - {"eap"}
    }
    if goal := goals.get(scoring.steering):
        lanes.se[0] = scoring.prior.build().sd
        rig.program.estimate.append(Step(_steer_by_mode, lanes, goal, modes.running_sums(goal, rig.width)))
    else:
        posterior(rig, read=False)
    goal = goals.get(scoring.estimator)
    if scoring.estimator != scoring.steering:
        rig.program.finish.append(
            Step(_report_mode, lanes, rig.recorded, goal, modes.running_sums(goal))
            if goal
            else Step(_report_mean, lanes, rig.recorded, posterior(rig))
        )
    if goal:
        # A nominal item's "right" and "wrong" are the categories with the highest and lowest slopes.
        score = curves(items, np.zeros(1)).score[..., 0]
        score[np.arange(score.shape[1]) >= items.categories[:, None]] = np.nan
        ends = np.stack([np.nanargmin(score, axis=1), np.nanargmax(score, axis=1)])
        notes = (rig.notes[variable.name] for variable in _BOUNDED)
        rig.program.finish.append(Step(_count_extremes, lanes, goal.low, goal.high, ends, *notes))
