"""The adaptive test's loop, and the steps that every test has."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from thetagrid.cat.lanes import (
    ACTIVE,
    FIRST_PERSON,
    NO_ITEM,
    OCCUPIED,
    POOL,
    STEP,
    Cohort,
    Lanes,
    active,
    block,
)
from thetagrid.compiled import inline, kernel
from thetagrid.compiled.steps import Step, addresses, call


@dataclass
class Program:
    """The steps of a test, by the moment at which they run. Rules add theirs."""

    start: list[Step] = field(default_factory=list)  # when new examinees have taken the lanes
    select: list[Step] = field(default_factory=list)  # set `choice`
    answer: list[Step] = field(default_factory=list)
    estimate: list[Step] = field(default_factory=list)
    stop: list[Step] = field(default_factory=list)  # set `reason`
    finish: list[Step] = field(default_factory=list)  # when every lane has stopped

    def run(self, lanes: Lanes, people: int, reason_at_longest: int) -> None:
        moments = (self.start, self.select, self.answer + self.estimate, self.stop, self.finish)
        _administer(lanes, people, reason_at_longest, *map(addresses, moments))


@inline
def _retire(lanes: Lanes) -> None:
    kept = 0
    for lane in active(lanes):
        lanes.length[lane] = lanes.counts[STEP]
        lanes.active[kept] = lane
        kept += lanes.reason[lane] == 0
    lanes.counts[ACTIVE] = kept


@kernel
def _administer(
    lanes: Lanes,
    people: int,
    reason_at_longest: int,
    start: np.ndarray,
    select: np.ndarray,
    advance: np.ndarray,
    stop: np.ndarray,
    finish: np.ndarray,
) -> None:
    """`select` steps return how many lanes found no item, and `stop` steps how many they stopped."""
    counts, width, longest = lanes.counts, len(lanes.active), lanes.given.shape[1]
    for first in range(0, people, width):
        counts[FIRST_PERSON], counts[STEP] = first, 0
        counts[OCCUPIED] = counts[ACTIVE] = min(width, people - first)
        for lane in range(width):
            lanes.active[lane], lanes.reason[lane] = lane, 0
            for word in range(lanes.blocked.shape[1]):
                lanes.blocked[lane, word] = 0
        call(start)
        while counts[ACTIVE] and counts[STEP] < longest:
            if call(select):
                for lane in active(lanes):
                    lanes.reason[lane] = POOL if lanes.choice[lane] == NO_ITEM else 0
                _retire(lanes)
            counts[STEP] += 1
            call(advance)
            if call(stop):
                _retire(lanes)
        for lane in active(lanes):
            lanes.reason[lane] = reason_at_longest
        _retire(lanes)
        call(finish)


@inline
def give(lanes: Lanes, lane: int, item: int, category: int) -> None:
    """Note an answer. `STEP` already counts it."""
    step = np.uint64(lanes.counts[STEP] - 1)
    lanes.given[lane, step], lanes.answers[lane, step] = item, category
    block(lanes.blocked[lane], item)


class Results(NamedTuple):
    estimate: np.ndarray  # by recorded length and person
    se: np.ndarray
    items: np.ndarray
    reasons: np.ndarray  # counts by cell and reason
    exposure: np.ndarray  # counts by cell and item


@inline
def record(lanes: Lanes, cohort: Cohort, lengths: np.ndarray, results: Results) -> int:
    """A test that stopped before a recorded length keeps its final estimate there."""
    for lane in range(lanes.counts[OCCUPIED]):
        person = np.uint64(lanes.counts[FIRST_PERSON] + lane)
        for moment in range(len(lengths)):
            length = min(lengths[moment], lanes.length[lane])
            results.estimate[moment, person] = lanes.theta[length, lane]
            results.se[moment, person] = lanes.se[length, lane]
            results.items[moment, person] = length
        cell = person // np.uint64(cohort.per_cell)
        results.reasons[cell, lanes.reason[lane] - 1] += 1
        for step in range(lanes.length[lane]):
            results.exposure[cell, lanes.given[lane, step]] += 1
    return 0


class History(NamedTuple):
    """Every step of every test, by person and step."""

    given: np.ndarray
    answers: np.ndarray
    theta: np.ndarray
    se: np.ndarray


@inline
def keep_history(lanes: Lanes, history: History) -> int:
    for lane in range(lanes.counts[OCCUPIED]):
        person = lanes.counts[FIRST_PERSON] + lane
        for step in range(lanes.length[lane]):
            history.given[person, step] = lanes.given[lane, step]
            history.answers[person, step] = lanes.answers[lane, step]
            history.theta[person, step] = lanes.theta[step + 1, lane]
            history.se[person, step] = lanes.se[step + 1, lane]
    return 0
