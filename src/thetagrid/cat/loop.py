"""The adaptive test's loop. Rules take part in it as steps."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from thetagrid.cat.lanes import (
    ACTIVE,
    CHOOSING,
    FIRST_PERSON,
    NO_ITEM,
    OCCUPIED,
    POOL,
    REASONS,
    STEP,
    Lanes,
    active,
    new_lanes,
)
from thetagrid.compiled import inline, paste, unsigned
from thetagrid.compiled.steps import Step, addresses, call
from thetagrid.simulation import streams


class Cohort(NamedTuple):
    """The examinees of some cells."""

    theta: np.ndarray  # by cell and place
    first_theta: np.ndarray
    person: np.ndarray  # by place
    answer_key: np.ndarray  # by cell
    rule_key: np.ndarray


class Results(NamedTuple):
    estimate: np.ndarray  # by recorded length, cell and place
    se: np.ndarray
    items: np.ndarray
    notes: np.ndarray  # by note, cell and place
    reasons: np.ndarray  # counts by cell and reason
    exposure: np.ndarray  # counts by cell and item


class Limits(NamedTuple):
    fewest: int
    longest: int
    reason_at_longest: int
    recorded: np.ndarray  # lengths


class _Calls(NamedTuple):
    start: np.ndarray
    prepare: np.ndarray
    pick: np.ndarray
    review: np.ndarray
    advance: np.ndarray
    stop: np.ndarray
    finish: np.ndarray
    opening_items: int
    opening_pick: np.ndarray
    opening_advance: np.ndarray


@dataclass
class Program:
    """The steps of a test, by the moment at which they run."""

    start: list[Step] = field(default_factory=list)  # when new examinees have taken the lanes
    prepare: list[Step] = field(default_factory=list)  # once before each item
    pick: list[Step] = field(default_factory=list)  # set `choice`; return how many lanes found no item
    review: list[Step] = field(default_factory=list)  # leave in `choosing` the lanes that must pick again
    answer: list[Step] = field(default_factory=list)
    estimate: list[Step] = field(default_factory=list)
    stop: list[Step] = field(default_factory=list)  # set `reason`; return how many lanes they stopped
    overrule: list[Step] = field(default_factory=list)  # may clear `reason` again
    finish: list[Step] = field(default_factory=list)  # when every lane has stopped
    # For the first items, these stand in for all from `prepare` to `review`, and for `estimate`.
    opening_items: int = 0
    opening_pick: list[Step] = field(default_factory=list)
    opening_estimate: list[Step] = field(default_factory=list)

    def run(self, lanes: Lanes, cohort: Cohort, limits: Limits, bank_size: int) -> Results:
        cells, shape = len(cohort.theta), (len(limits.recorded), *cohort.theta.shape)
        results = Results(
            estimate=np.empty(shape),
            se=np.empty(shape),
            items=np.empty(shape, np.uint32),
            notes=np.empty((len(lanes.notes), *cohort.theta.shape)),
            reasons=np.zeros((cells, len(REASONS)), np.int64),
            exposure=np.zeros((cells, bank_size), np.int64),
        )
        calls = _Calls(
            start=addresses(self.start),
            prepare=addresses(self.prepare),
            pick=addresses(self.pick),
            review=addresses(self.review),
            advance=addresses(self.answer + self.estimate),
            stop=addresses(self.stop + self.overrule),
            finish=addresses(self.finish),
            opening_items=self.opening_items,
            opening_pick=addresses(self.opening_pick),
            opening_advance=addresses(self.answer + self.opening_estimate),
        )
        Step(_administer, lanes, cohort, limits, results, calls).run()
        return results


def compile_loop() -> None:
    """By testing nobody."""
    theta, numbers, key = np.zeros((1, 0)), np.zeros(0, np.uint32), np.zeros(1, np.uint64)
    Program().run(
        new_lanes(1, 1, 1, 0), Cohort(theta, theta, numbers, key, key), Limits(1, 1, POOL, numbers), 1
    )


@inline
def _seat(person: int, per_cell: int) -> tuple[int, int]:
    return unsigned(unsigned(person) // unsigned(per_cell)), unsigned(unsigned(person) % unsigned(per_cell))


@paste
def _admit(lanes: Lanes, cohort: Cohort, first: int) -> None:
    counts = lanes.counts
    counts[FIRST_PERSON], counts[STEP] = first, 0
    counts[OCCUPIED] = counts[ACTIVE] = min(len(lanes.active), cohort.theta.size - first)
    for lane in range(counts[OCCUPIED]):
        cell, place = _seat(first + lane, len(cohort.person))
        lanes.active[lane], lanes.reason[lane] = lane, 0
        lanes.person[lane], lanes.true_theta[lane] = cohort.person[place], cohort.theta[cell, place]
        lanes.theta[0, lane] = cohort.first_theta[cell, place]
        lanes.answer_key[lane] = streams.branch(cohort.answer_key[cell], cohort.person[place])
        lanes.rule_key[lane] = streams.branch(cohort.rule_key[cell], cohort.person[place])
        for word in range(lanes.blocked.shape[1]):
            lanes.blocked[lane, word] = lanes.aside[lane, word] = 0


@inline
def _retire(lanes: Lanes) -> None:
    kept = 0
    for lane in active(lanes):
        lanes.length[lane] = lanes.counts[STEP]
        lanes.active[kept] = lane
        kept += lanes.reason[lane] == 0
    lanes.counts[ACTIVE] = kept


@paste
def _record(lanes: Lanes, lengths: np.ndarray, results: Results) -> None:
    """A test that stopped before a recorded length keeps its final estimate there."""
    for lane in range(lanes.counts[OCCUPIED]):
        cell, place = _seat(lanes.counts[FIRST_PERSON] + lane, results.estimate.shape[2])
        for moment in range(len(lengths)):
            length = min(lengths[moment], lanes.length[lane])
            results.estimate[moment, cell, place] = lanes.theta[length, lane]
            results.se[moment, cell, place] = lanes.se[length, lane]
            results.items[moment, cell, place] = length
        for note in range(len(lanes.notes)):
            results.notes[note, cell, place] = lanes.notes[note, lane]
        results.reasons[cell, lanes.reason[lane] - 1] += 1
        for step in range(lanes.length[lane]):
            results.exposure[cell, lanes.given[lane, step]] += 1


@paste
def _choose(lanes: Lanes, calls: _Calls) -> int:
    lanes.counts[CHOOSING] = lanes.counts[ACTIVE]
    for place in range(len(lanes.active)):
        lanes.choosing[place] = lanes.active[place]
    call(calls.prepare)
    stuck = call(calls.pick)
    while call(calls.review):
        stuck += call(calls.pick)
    return stuck


@inline
def _administer(lanes: Lanes, cohort: Cohort, limits: Limits, results: Results, calls: _Calls) -> int:
    counts = lanes.counts
    for first in range(0, cohort.theta.size, len(lanes.active)):
        _admit(lanes, cohort, first)
        call(calls.start)
        while counts[ACTIVE] and counts[STEP] < limits.longest:
            opening = counts[STEP] < calls.opening_items
            if call(calls.opening_pick) if opening else _choose(lanes, calls):
                for lane in active(lanes):
                    lanes.reason[lane] = POOL if lanes.choice[lane] == NO_ITEM else 0
                _retire(lanes)
            counts[STEP] += 1
            call(calls.opening_advance if opening else calls.advance)
            if counts[STEP] >= limits.fewest and call(calls.stop):
                _retire(lanes)
        for lane in active(lanes):
            lanes.reason[lane] = limits.reason_at_longest
        _retire(lanes)
        call(calls.finish)
        _record(lanes, limits.recorded, results)
    return 0
