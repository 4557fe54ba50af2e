"""Maximum Fisher information at the current estimate."""

import math

import numpy as np

from thetagrid.cat.lanes import NO_ITEM, STEP, Lanes, choosing
from thetagrid.cat.ranking import Ranking, most_informative, rank
from thetagrid.cat.rig import ANY_GROUP, Groups, Rig
from thetagrid.cat.selection.criterion import Selection
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.steps import Step
from thetagrid.irt import models
from thetagrid.irt.grid import NormalPrior
from thetagrid.irt.models import workspace
from thetagrid.simulation.settings import Theta

_MOST_BINS = 640
_MOST_TABLE_VALUES = 3_000_000


def ranking(rig: Rig) -> Ranking:
    """Covers the θ that estimates can be expected to take; beyond that, searches are full."""

    def make() -> Ranking:
        scoring, prior = rig.test.scoring, rig.test.scoring.prior.build()
        if scoring.steering != "eap":
            low, high = scoring.range.low - 1e-6, scoring.range.high + 1e-6
        elif isinstance(prior, NormalPrior):
            nodes, weights = rig.test.population.quadrature
            likely = np.append(nodes[weights > weights.max() * 1e-4], prior.mean)
            low, high = likely.min() - 0.5, likely.max() + 0.5
        else:
            low, high = prior.low, prior.high
        groups, size = rig.groups.of_item, len(rig.bank)
        # Building the table costs in proportion to the bins, and exact evaluations to their width squared.
        worthwhile = 14 * (rig.items_to_give / size) ** (1 / 3)
        bins = max(
            int(min(worthwhile, _MOST_BINS, _MOST_TABLE_VALUES / max(size, 64 * (groups.max() + 1)))), 8
        )
        # Exposure control and gaps in recorded answers can push the search far down a list.
        deep = rig.program.review or rig.test.population.recorded is not None
        return rank(
            rig.bank,
            groups,
            low,
            high,
            bins,
            max(8 * rig.test.longest, 512) if deep else rig.test.longest + 32,
        )

    return rig.shared("ranking", make)


@inline
def _pick(lanes: Lanes, groups: Groups, table: Ranking, at: float, work: np.ndarray) -> int:
    step, stuck = lanes.counts[STEP], 0
    for lane in choosing(lanes):
        theta = lanes.theta[step, lane] if math.isnan(at) else at
        taken = lanes.given[lane][: step + lanes.passed[lane]]
        item = most_informative(table, unsigned(groups.due[lane]), theta, taken, lanes.blocked[lane], work)
        lanes.choice[lane] = item
        stuck += item == NO_ITEM
    return stuck


@inline
def best_of_groups(
    table: Ranking,
    weights: np.ndarray,
    theta: float,
    taken: np.ndarray,
    blocked: np.ndarray,
    work: np.ndarray,
) -> tuple[int, float]:
    """The item with the most weighted information, and that value. A weight of 0 closes a group."""
    best, most = NO_ITEM, -1.0
    for group in range(len(weights)):
        item = (
            most_informative(table, unsigned(group), theta, taken, blocked, work)
            if weights[group]
            else NO_ITEM
        )
        if item != NO_ITEM:
            value = weights[group] * models.information(table.items, item, theta, work)
            if value > most or (value == most and item < best):
                best, most = item, value
    return best, most


@inline
def _pick_by_priority(lanes: Lanes, groups: Groups, table: Ranking, at: float, work: np.ndarray) -> int:
    step, stuck = lanes.counts[STEP], 0
    for lane in choosing(lanes):
        theta = lanes.theta[step, lane] if math.isnan(at) else at
        taken = lanes.given[lane][: step + lanes.passed[lane]]
        lanes.choice[lane] = best_of_groups(
            table, groups.priority[lane], theta, taken, lanes.blocked[lane], work
        )[0]
        stuck += lanes.choice[lane] == NO_ITEM
    return stuck


class MaxInformation(Selection):
    """The most Fisher information at the current estimate."""

    at: Theta | None = None
    """Use this θ, such as a pass mark, in place of the estimate."""

    def install(self, rig: Rig) -> None:
        pick = _pick_by_priority if rig.groups.due[0] == ANY_GROUP else _pick
        at = math.nan if self.at is None else self.at
        rig.program.pick.append(
            Step(pick, rig.lanes, rig.groups, ranking(rig), at, workspace(rig.bank.items))
        )
