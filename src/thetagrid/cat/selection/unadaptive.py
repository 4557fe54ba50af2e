"""Baselines that ignore the answers."""

import numpy as np

from thetagrid.cat.lanes import STEP, Lanes, active, as_bits, fresh_key
from thetagrid.cat.rig import ItemIds, Outline, Rig
from thetagrid.cat.selection.criterion import Criterion
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.simulation import streams
from thetagrid.simulation.settings import SettingError


@inline
def _shuffle(lanes: Lanes, scores: np.ndarray) -> int:
    for lane in active(lanes):
        key, row = fresh_key(lanes, lane), scores[lane]
        for item in range(len(row)):
            row[item] = streams.uniform(key, item + 2)
    return 0


class RandomSelection(Criterion):
    """Any available item, with equal chances."""

    needs_an_answer = False
    seconds_per_candidate = 1e-9

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        return Step(_shuffle, rig.lanes, scores)


@inline
def _keep_to_form(lanes: Lanes, outside: np.ndarray) -> int:
    if lanes.counts[STEP] == 0:
        for lane in active(lanes):
            for word in range(len(outside)):
                lanes.blocked[lane, word] |= outside[word]
    return 0


class FixedForm(Criterion):
    """The same items for everyone, in the same order."""

    items: ItemIds = ()
    """The form's ids. Unless stated, the items with the most information averaged over the prior."""
    needs_an_answer = False
    seconds_per_candidate = 1e-9

    def check(self, test: Outline) -> None:
        test.rows(self.items, "selection.items")
        if self.items and test.fixed_length and len(self.items) < test.longest < len(test.bank):
            raise SettingError(
                "selection.items", f"lists {len(self.items)} items, but the test has {test.longest}."
            )

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        if self.items:
            scores[:, rig.test.rows(self.items, "selection.items")] = np.arange(len(self.items), 0, -1)
        else:
            grid = rig.test.scoring.nodes(rig.bank, 1)
            scores[:] = (rig.bank.information(grid.nodes) * grid.weights).sum(axis=1)
        return Step(_keep_to_form, rig.lanes, as_bits((scores[:1] == 0) & bool(self.items))[0])
