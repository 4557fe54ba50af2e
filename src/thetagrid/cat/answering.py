"""Where answers come from: the true model, or a record."""

import numpy as np

from thetagrid.cat.lanes import Lanes, active, add, give, latest
from thetagrid.cat.rig import Rig
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.steps import Step
from thetagrid.irt.models import MISSING, workspace
from thetagrid.simulation.answers import AnswerTable, answer_table, quick_answer
from thetagrid.simulation.truth import Truth


@inline
def _simulate(lanes: Lanes, table: AnswerTable, work: np.ndarray) -> int:
    step = latest(lanes)
    for lane in active(lanes):
        item = unsigned(lanes.choice[lane])
        give(
            lanes,
            lane,
            step,
            item,
            quick_answer(table, item, lanes.true_theta[lane], lanes.answer_key[lane], work),
        )
    return 0


@inline
def _block_unanswered(lanes: Lanes, recorded: np.ndarray) -> int:
    for lane in active(lanes):
        for item in range(recorded.shape[1]):
            if recorded[lanes.person[lane], item] == MISSING:
                add(lanes.blocked[lane], item)
    return 0


@inline
def _replay(lanes: Lanes, recorded: np.ndarray) -> int:
    for lane in active(lanes):
        item = unsigned(lanes.choice[lane])
        give(lanes, lane, latest(lanes), item, recorded[lanes.person[lane], item])
    return 0


def install_answering(rig: Rig, truth: Truth) -> None:
    recorded = rig.test.population.recorded
    if recorded is None:
        steps = int(np.clip(rig.items_to_give / (4 * len(rig.bank)), 1, 144))
        rig.program.answer.append(
            Step(_simulate, rig.lanes, answer_table(truth, steps), workspace(truth.items))
        )
    else:
        rig.blocks_unseen_items = bool((recorded == MISSING).any())
        rig.program.start.append(Step(_block_unanswered, rig.lanes, recorded))
        rig.program.answer.append(Step(_replay, rig.lanes, recorded))
