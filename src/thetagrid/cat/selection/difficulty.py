"""Selection by matching an item's difficulty to the estimate."""

import numpy as np

from thetagrid.cat.lanes import STEP, Lanes, active
from thetagrid.cat.rig import Outline, Rig
from thetagrid.cat.selection.criterion import Criterion
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.simulation.settings import Count, SettingError

# Farther than any difficulty, so a neighbouring stratum serves only when the due one has nothing left.
_STRATUM_DISTANCE = 1e4


@inline
def _closeness(
    lanes: Lanes, difficulty: np.ndarray, stratum: np.ndarray, strata: int, scores: np.ndarray
) -> int:
    step = lanes.counts[STEP]
    due = step * strata // lanes.answers.shape[1]
    for lane in active(lanes):
        theta, row = lanes.theta[step, lane], scores[lane]
        for item in range(len(row)):
            row[item] = -abs(difficulty[item] - theta) - _STRATUM_DISTANCE * abs(stratum[item] - due)
    return 0


class NearestDifficulty(Criterion):
    """The difficulty nearest the current estimate."""

    needs_an_answer = False
    seconds_per_candidate = 1e-9

    def stratum(self, rig: Rig) -> np.ndarray:
        return np.zeros(len(rig.bank))

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        stratum = self.stratum(rig)
        return Step(_closeness, rig.lanes, rig.bank.difficulty(), stratum, int(stratum.max()) + 1, scores)


class Stratified(NearestDifficulty):
    """Nearest difficulty within strata of rising slope, which each give an equal part of `max_items`."""

    strata: Count = 4
    """The number of strata."""
    b_blocking: bool = False
    """Give every stratum the same spread of difficulty."""

    def check(self, test: Outline) -> None:
        if self.strata > test.longest:
            raise SettingError("selection.strata", f"cannot be more than the test's {test.longest} items.")

    def stratum(self, rig: Rig) -> np.ndarray:
        slope, size = rig.bank.steepness(), len(rig.bank)
        by_difficulty = np.argsort(rig.bank.difficulty(), kind="stable")
        stratum = np.empty(size)
        for block in (
            np.array_split(by_difficulty, size // self.strata) if self.b_blocking else [np.arange(size)]
        ):
            stratum[block[np.argsort(slope[block], kind="stable")]] = (
                np.arange(len(block)) * self.strata // len(block)
            )
        return stratum
