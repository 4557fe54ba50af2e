"""The state of the tests in progress.

Examinees advance in lock step, one to a lane. Each rule handles all lanes before the next rule runs, so
the processor overlaps the work of different examinees instead of waiting on one.
"""

from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, paste, unsigned
from thetagrid.simulation import streams

# Places in `Lanes.counts`. STEP counts the items given so far.
FIRST_PERSON, OCCUPIED, ACTIVE, CHOOSING, STEP = range(5)
NO_ITEM = -1
MOST_PASSED = 128
REASONS = ("max-items", "pool", "se", "information", "change", "se-reduction", "classified", "custom")
# `Lanes.reason` is 0 while a test runs, and then a place in REASONS counted from 1.
MAX_ITEMS, POOL, SE, INFORMATION, CHANGE, SE_REDUCTION, CLASSIFIED, CUSTOM = range(1, len(REASONS) + 1)


class Lanes(NamedTuple):
    """Arrays by lane, unless noted. Indices are unsigned, which spares numba's check for negative ones."""

    counts: np.ndarray
    active: np.ndarray  # the lanes whose tests go on
    choosing: np.ndarray  # those of them that still need their next item
    person: np.ndarray  # within the cell
    true_theta: np.ndarray
    answer_key: np.ndarray
    rule_key: np.ndarray  # for the rules that draw random numbers
    choice: np.ndarray
    blocked: np.ndarray  # a bit for each item that cannot be chosen now
    aside: np.ndarray  # those of them that exposure control may yet release
    given: np.ndarray  # the items given, and after them those passed over for the next
    passed: np.ndarray  # how many were passed over
    to_pass: np.ndarray  # how many more of the best items to pass over
    answers: np.ndarray
    theta: np.ndarray  # by items answered, from 0, and then by lane
    se: np.ndarray
    length: np.ndarray  # of a finished test
    reason: np.ndarray
    notes: np.ndarray  # by note and lane: what rules report of a finished test


def new_lanes(width: int, items: int, longest: int, notes: int) -> Lanes:
    words = -(-items // 64)
    return Lanes(
        counts=np.zeros(5, np.int64),
        active=np.zeros(width, np.uint32),
        choosing=np.zeros(width, np.uint32),
        person=np.zeros(width, np.uint32),
        true_theta=np.zeros(width),
        answer_key=np.zeros(width, np.uint64),
        rule_key=np.zeros(width, np.uint64),
        choice=np.zeros(width, np.int32),
        blocked=np.zeros((width, words), np.uint64),
        aside=np.zeros((width, words), np.uint64),
        given=np.zeros((width, longest + MOST_PASSED), np.uint32),
        passed=np.zeros(width, np.uint32),
        to_pass=np.zeros(width, np.uint32),
        answers=np.zeros((width, longest), np.uint32),
        theta=np.zeros((longest + 1, width)),
        se=np.zeros((longest + 1, width)),
        length=np.zeros(width, np.uint32),
        reason=np.zeros(width, np.uint8),
        notes=np.zeros((notes, width)),
    )


@paste
def active(lanes: Lanes) -> np.ndarray:
    return lanes.active[: lanes.counts[ACTIVE]]


@paste
def choosing(lanes: Lanes) -> np.ndarray:
    return lanes.choosing[: lanes.counts[CHOOSING]]


@inline
def latest(lanes: Lanes) -> int:
    """The place of the latest item in `given` and `answers`."""
    return unsigned(lanes.counts[STEP] - 1)


@inline
def fresh_key(lanes: Lanes, lane: int) -> np.uint64:
    """A key that this examinee's rules have not used before."""
    lanes.rule_key[lane] = streams.branch(lanes.rule_key[lane], 1)
    return lanes.rule_key[lane]


@inline
def stop(lanes: Lanes, lane: int, met: bool, reason: int) -> int:
    """Stop the test if `met`. The first rule to stop it gives the reason."""
    lanes.reason[lane] = lanes.reason[lane] if lanes.reason[lane] else reason * met
    return int(met)


@inline
def _word(item: int) -> np.uint64:
    return np.uint64(item) >> np.uint64(6)


@inline
def _bit(item: int) -> np.uint64:
    return np.uint64(1) << (np.uint64(item) & np.uint64(63))


@inline
def has(bits: np.ndarray, item: int) -> bool:
    return bits[_word(item)] & _bit(item) != 0


@inline
def add(bits: np.ndarray, item: int) -> None:
    bits[_word(item)] |= _bit(item)


@inline
def remove(bits: np.ndarray, item: int) -> None:
    bits[_word(item)] &= ~_bit(item)


@inline
def give(lanes: Lanes, lane: int, step: int, item: int, category: int) -> None:
    lanes.given[lane, step], lanes.answers[lane, step] = item, category
    add(lanes.blocked[lane], item)


@inline
def ruled_out(lanes: Lanes, lane: int, word: int) -> np.uint64:
    """One word of the items that this examinee can never be given."""
    return lanes.blocked[lane, word] & ~lanes.aside[lane, word]


@inline
def is_ruled_out(lanes: Lanes, lane: int, item: int) -> bool:
    return has(lanes.blocked[lane], item) and not has(lanes.aside[lane], item)


def as_bits(members: np.ndarray) -> np.ndarray:
    """Rows of booleans by item, as rows of bits."""
    whole_words = np.pad(members, [(0, 0), (0, -members.shape[1] % 64)])
    return np.packbits(whole_words, axis=1, bitorder="little").copy().view("<u8")
