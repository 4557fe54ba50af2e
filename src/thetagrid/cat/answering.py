"""Where answers come from: the true model, or a record."""

import numpy as np

from thetagrid.cat.lanes import FIRST_PERSON, Cohort, Lanes, active, block
from thetagrid.cat.loop import Program, give
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.steps import Step
from thetagrid.irt.models import MISSING, workspace
from thetagrid.simulation.pools import Truth, answer


@inline
def _simulate(lanes: Lanes, cohort: Cohort, truth: Truth, work: np.ndarray) -> int:
    theta, keys = cohort.theta[lanes.counts[FIRST_PERSON] :], cohort.answer_key[lanes.counts[FIRST_PERSON] :]
    for lane in active(lanes):
        item = unsigned(lanes.choice[lane])
        give(lanes, lane, item, answer(truth, item, theta[lane], keys[lane], work))
    return 0


@inline
def _block_unanswered(lanes: Lanes, recorded: np.ndarray) -> int:
    for lane in active(lanes):
        answers = recorded[(lanes.counts[FIRST_PERSON] + lane) % len(recorded)]
        for item in range(len(answers)):
            if answers[item] == MISSING:
                block(lanes.blocked[lane], item)
    return 0


@inline
def _replay(lanes: Lanes, recorded: np.ndarray) -> int:
    for lane in active(lanes):
        item = lanes.choice[lane]
        give(lanes, lane, item, recorded[(lanes.counts[FIRST_PERSON] + lane) % len(recorded), item])
    return 0


def add_answering(
    program: Program, lanes: Lanes, cohort: Cohort, truth: Truth, recorded: np.ndarray | None
) -> None:
    if recorded is None:
        program.answer.append(Step(_simulate, lanes, cohort, truth, workspace(truth.items)))
    else:
        program.start.append(Step(_block_unanswered, lanes, recorded))
        program.answer.append(Step(_replay, lanes, recorded))
