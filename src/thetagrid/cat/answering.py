"""Where answers come from: the true model, or a record."""

import numpy as np

from thetagrid.cat.lanes import ACTIVE, Lanes, active, add, give, latest
from thetagrid.cat.rig import Rig
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.steps import Step
from thetagrid.irt.models import MISSING
from thetagrid.simulation.answers import (
    AnswerTable,
    Questions,
    answer_all,
    answer_table,
    answer_to,
    ask,
    new_questions,
)
from thetagrid.simulation.truth import Truth


@inline
def _simulate(lanes: Lanes, table: AnswerTable, asked: Questions) -> int:
    step, count = latest(lanes), lanes.counts[ACTIVE]
    for place in range(count):
        lane = lanes.active[place]
        ask(table, asked, place, unsigned(lanes.choice[lane]), lanes.true_theta[lane], lanes.answer_key[lane])
    answer_all(table, asked, count)
    for place in range(count):
        give(lanes, lanes.active[place], step, asked.item[place], answer_to(table, asked, place))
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
        table = rig.table(("answers", steps), lambda: answer_table(truth, steps))
        rig.program.answer.append(Step(_simulate, rig.lanes, table, new_questions(table, rig.width)))
    else:
        rig.blocks_unseen_items = bool((recorded == MISSING).any())
        rig.program.start.append(Step(_block_unanswered, rig.lanes, recorded))
        rig.program.answer.append(Step(_replay, rig.lanes, recorded))
