"""Selection that begins at random and ends by information."""

import numpy as np

from thetagrid.cat.lanes import STEP, Lanes, active, fresh_key, is_ruled_out
from thetagrid.cat.rig import Rig
from thetagrid.cat.selection.criterion import Criterion, score_information
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.irt.models import Items, workspace
from thetagrid.simulation import streams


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
