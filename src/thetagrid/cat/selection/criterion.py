"""Selection by a full search: score the items, and pick the highest."""

import math
from typing import ClassVar

import numpy as np

from thetagrid.cat.lanes import NO_ITEM, STEP, Lanes, active, as_bits, choosing, has
from thetagrid.cat.rig import ANY_GROUP, Groups, Rig, Rule
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.simd import WIDTH, at_least, highest, load, lowest_bit, maximum, splat, where
from thetagrid.compiled.steps import Step
from thetagrid.irt import models
from thetagrid.irt.models import Items, workspace


class Selection(Rule):
    rule: str = "max-info"
    # Roughly, for planning: the seconds that one choice takes for each item in the bank.
    seconds_per_candidate: ClassVar[float] = 0.0
    # Tests in progress at once. A full search is quickest if their posteriors fit the nearest cache.
    lanes: ClassVar[int] = 48


@inline
def priority(groups: Groups, lane: int, item: int) -> float:
    group = groups.of_item[item]
    return (
        groups.priority[lane, group] if groups.due[lane] == ANY_GROUP else 1.0 * (group == groups.due[lane])
    )


@inline
def _pick_by_priority(lanes: Lanes, groups: Groups, scores: np.ndarray) -> int:
    stuck = 0
    for lane in choosing(lanes):
        best, most = NO_ITEM, -math.inf
        for item in range(scores.shape[1]):
            score = scores[lane, item]
            # A priority is at most 1, so it can only lower a score.
            if (score > most or best == NO_ITEM) and not has(lanes.blocked[lane], item):
                weight = priority(groups, lane, item)
                score = score * weight if score > 0.0 else score / weight
                if weight > 0.0 and (score > most or best == NO_ITEM):
                    best, most = item, score
        lanes.choice[lane] = best
        stuck += best == NO_ITEM
    return stuck


@inline
def _available(lanes: Lanes, lane: int, members: np.ndarray, start: int) -> np.uint64:
    """A bit for each item from `start` to the end of its word."""
    word = unsigned(start // 64)
    return (members[word] & ~lanes.blocked[lane, word]) >> np.uint64(start % 64)


@inline
def _pick_in_group(lanes: Lanes, groups: Groups, members: np.ndarray, scores: np.ndarray) -> int:
    """`members` is bits by group and item. Of equal scores, the first wins."""
    stuck, lowest = 0, splat(-math.inf)
    for lane in choosing(lanes):
        row, due, tops = scores[lane], members[groups.due[lane]], lowest
        for start in range(0, len(row), WIDTH):
            tops = maximum(where(_available(lanes, lane, due, start), load(row, start), lowest), tops)
        top, lanes.choice[lane] = splat(highest(tops)), NO_ITEM
        for start in range(0, len(row), WIDTH):
            best = at_least(load(row, start), top) & _available(lanes, lane, due, start)
            if best:
                lanes.choice[lane] = start + unsigned(lowest_bit(best))
                break
        stuck += lanes.choice[lane] == NO_ITEM
    return stuck


@inline
def score_information(lanes: Lanes, lane: int, items: Items, work: np.ndarray, scores: np.ndarray) -> None:
    theta = lanes.theta[lanes.counts[STEP], lane]
    for item in range(scores.shape[1]):
        scores[lane, item] = models.information(items, item, theta, work)


@inline
def _first_by_information(lanes: Lanes, items: Items, work: np.ndarray, scores: np.ndarray) -> int:
    if lanes.counts[STEP] == 0:
        for lane in active(lanes):
            score_information(lanes, lane, items, work, scores)
    return 0


class Criterion(Selection):
    seconds_per_candidate = 1e-8
    # Whether the first item is simply the most informative at the starting θ.
    needs_an_answer: ClassVar[bool] = True

    def scorer(self, rig: Rig, scores: np.ndarray) -> Step:
        """A step that fills the active lanes' rows of `scores`. Higher is better."""
        raise NotImplementedError

    def install(self, rig: Rig) -> None:
        room = np.zeros(rig.width * len(rig.bank) + WIDTH)  # the last row's last vector reaches past its end
        scores, items = rig.shared("scores", lambda: room[:-WIDTH].reshape(rig.width, -1)), rig.bank.items
        rig.program.prepare.append(self.scorer(rig, scores))
        if self.needs_an_answer:
            rig.program.prepare.append(
                Step(_first_by_information, rig.lanes, items, workspace(items), scores)
            )
        if rig.groups.due[0] == ANY_GROUP:
            rig.program.pick.append(Step(_pick_by_priority, rig.lanes, rig.groups, scores))
        else:
            rig.program.pick.append(
                Step(_pick_in_group, rig.lanes, rig.groups, as_bits(rig.groups.members), scores)
            )
