"""The state of the tests in progress.

Examinees advance in lock step, one to a lane. Each rule handles all lanes before the next rule runs, so
the processor overlaps the work of different examinees instead of waiting on one.
"""

from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, view

# Places in `Lanes.counts`.
FIRST_PERSON, OCCUPIED, ACTIVE, CHOOSING, STEP = range(5)
NO_ITEM = -1
REASONS = ("max-items", "pool", "se", "information", "change", "se-reduction", "classified", "custom")
# `Lanes.reason` is 0 while a test runs, and then a place in REASONS counted from 1.
MAX_ITEMS, POOL, SE, INFORMATION, CHANGE, SE_REDUCTION, CLASSIFIED, CUSTOM = range(1, len(REASONS) + 1)


class Lanes(NamedTuple):
    """Indices are unsigned, which spares numba's check for negative ones."""

    counts: np.ndarray
    active: np.ndarray  # the lanes whose tests go on
    choice: np.ndarray  # the item to give next
    blocked: np.ndarray  # a bit for each item that cannot be given
    given: np.ndarray  # by lane and step
    answers: np.ndarray  # by lane and step
    theta: np.ndarray  # by items answered, from 0, and lane
    se: np.ndarray
    length: np.ndarray  # of a finished test
    reason: np.ndarray


def new_lanes(width: int, items: int, longest: int) -> Lanes:
    return Lanes(
        counts=np.zeros(5, dtype=np.int64),
        active=np.zeros(width, dtype=np.uint32),
        choice=np.zeros(width, dtype=np.int32),
        blocked=np.zeros((width, -(-items // 64)), dtype=np.uint64),
        given=np.zeros((width, longest), dtype=np.uint32),
        answers=np.zeros((width, longest), dtype=np.uint32),
        theta=np.zeros((longest + 1, width)),
        se=np.zeros((longest + 1, width)),
        length=np.zeros(width, dtype=np.uint32),
        reason=np.zeros(width, dtype=np.uint8),
    )


class Cohort(NamedTuple):
    """The examinees of some cells, one cell after another."""

    theta: np.ndarray
    answer_key: np.ndarray
    rule_key: np.ndarray  # for the rules that draw random numbers
    per_cell: int


@view
def active(lanes: Lanes) -> np.ndarray:
    return lanes.active[: lanes.counts[ACTIVE]]


@inline
def _word(item: int) -> np.uint64:
    return np.uint64(item) >> np.uint64(6)


@inline
def _bit(item: int) -> np.uint64:
    return np.uint64(1) << (np.uint64(item) & np.uint64(63))


@inline
def is_blocked(blocked: np.ndarray, item: int) -> bool:
    return blocked[_word(item)] & _bit(item) != 0


@inline
def block(blocked: np.ndarray, item: int) -> None:
    blocked[_word(item)] |= _bit(item)


@inline
def unblock(blocked: np.ndarray, item: int) -> None:
    blocked[_word(item)] &= ~_bit(item)
