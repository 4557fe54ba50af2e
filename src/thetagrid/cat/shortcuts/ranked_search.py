"""The search in a `Ranking`: find a window of ranks, then those that contend in it, then settle them."""

import math
from typing import Any

import numpy as np

from thetagrid.cat.engine.batch import NO_ITEM, has
from thetagrid.cat.shortcuts.ranking import (
    BAND,
    CEILING,
    MARKED,
    NO_MARK,
    SLOPE,
    START,
    WINDOW,
    Copies,
    Ranking,
)
from thetagrid.compiled import always_inline, inline, unsigned
from thetagrid.compiled.simd import (
    at_least,
    count_bits,
    highest,
    load,
    lowest_bit,
    minimum,
    splat,
    store,
    where,
)
from thetagrid.irt import models
from thetagrid.irt.models import Items


@inline
def value_of(items: Items, item: int, measure: int, theta: float, work: np.ndarray) -> float:
    information = models.information(items, item, theta, work)
    if measure == 0:
        return information
    return information * work[measure - 1, 0] if measure <= items.categories[item] else 0.0


@inline
def _available_copy(copies: Copies, item: int, blocked: np.ndarray) -> int:
    if not has(blocked, item):
        return item
    if len(copies.word):
        for place in range(copies.start[item], copies.start[item + 1]):
            free = copies.bits[place] & ~blocked[copies.word[place]]
            if free:
                return 64 * copies.word[place] + unsigned(lowest_bit(free))
    return NO_ITEM


@inline
def locate(ranking: Ranking, measure: int, group: int, theta: float) -> tuple[int, float]:
    """A row, and how far through its bin θ lies: NaN if θ is beyond the table."""
    position = (theta - ranking.low) * ranking.bins_per_unit
    inside = (position >= 0.0) & (position < ranking.bins)
    bin = unsigned(position if inside else 0.0)
    row = (measure * ranking.groups + group) * ranking.bins + bin
    return unsigned(row), position - bin if inside else math.nan


@inline
def _untaken(marks: np.ndarray, start: int, taken: np.ndarray) -> np.uint64:
    candidates = load(marks, start)
    distance = one = splat(np.uint16(1))
    for place in range(len(taken)):
        distance = minimum(distance, candidates ^ splat(np.uint16(taken[place])))
    return at_least(distance, one)


@inline
def window_by_marks(ranking: Ranking, row: int, taken: np.ndarray, exact: int) -> tuple[int, np.uint64]:
    """The first rank that may have an item left, and a bit for each from there that may.

    This looks only at the `taken` items, which are all blocked, and has no branch to mispredict. Unless
    `exact`, it spares the later ranks while a short test can hardly have reached them.
    """
    marks, half = ranking.mark[row], unsigned(MARKED // 2)
    late = _untaken(marks, half, taken) if exact or len(taken) >= half else ~np.uint64(0)
    ranks = _untaken(marks, unsigned(0), taken) | late << np.uint64(half)
    first = min(lowest_bit(ranks), np.uint64(MARKED - WINDOW))
    return unsigned(first), ranks >> first


@inline
def marks_serve(ranking: Ranking, taken: int) -> bool:
    return taken <= MARKED - WINDOW and len(ranking.group_of_item) <= NO_MARK


@inline
def _first_available(ranking: Ranking, row: int, last: int, blocked: np.ndarray) -> int:
    candidates = ranking.item[row]
    for first in range(last):
        if _available_copy(ranking.copies, candidates[first], blocked) != NO_ITEM:
            return unsigned(first)
    return unsigned(last)


@inline
def window_by_walking(ranking: Ranking, row: int, blocked: np.ndarray) -> tuple[int, np.uint64]:
    """As `window_by_marks`, for any number of blocked items."""
    first, ranks = _first_available(ranking, row, ranking.item.shape[1] - 1 - WINDOW, blocked), np.uint64(0)
    candidates = ranking.item[row][first:]
    for place in range(WINDOW):
        maybe = (len(ranking.copies.word) > 0) | (not has(blocked, candidates[place]))
        ranks |= np.uint64(maybe) << np.uint64(place)
    return first, ranks


@inline
def _bands(ranking: Ranking, row: int, within: float, first: int, ranks: np.uint64) -> tuple[Any, Any]:
    """The most and the least log information of each item in a window."""
    chords = ranking.chord[row]
    tops = load(chords[START], first) + load(chords[SLOPE], first) * splat(np.float32(within))
    tops = where(ranks, tops, splat(np.float32(-math.inf)))
    return tops, tops - load(chords[BAND], first)


@inline
def contenders(ranking: Ranking, row: int, within: float, first: int, ranks: np.uint64) -> np.uint64:
    """Those of a window's ranks that may be best. None, if the best may lie beyond it."""
    tops, floors = _bands(ranking, row, within, first, ranks)
    floor = highest(floors)
    suffices = ranking.chord[row, CEILING, unsigned(first + WINDOW)] < floor
    return at_least(tops, splat(floor)) * np.uint64(suffices)


@inline
def clear_runner_up(
    ranking: Ranking, row: int, within: float, first: int, ranks: np.uint64, better: int, scratch: np.ndarray
) -> np.uint64:
    """The rank with this many `better` ones, if the bands settle it. Each bit must stand for one item."""
    tops, floors = _bands(ranking, row, within, first, ranks)
    store(scratch, 0, tops)
    store(scratch, WINDOW, floors)
    one = splat(np.float32(1))
    outdone = splat(np.float32(0))
    for place in range(WINDOW):
        outdone = where(at_least(tops, splat(scratch[place])), outdone, outdone + one)
    wanted = splat(np.float32(better))
    place = unsigned(lowest_bit(at_least(outdone, wanted) & at_least(wanted, outdone)) % np.uint64(WINDOW))
    top, floor = scratch[place], scratch[unsigned(WINDOW + place)]
    # The items that surely beat it must be the very ones that might.
    surely, perhaps = (
        WINDOW - count_bits(at_least(splat(top), floors)),
        count_bits(at_least(tops, splat(floor))) - 1,
    )
    settled = (
        (surely == better)
        & (perhaps == better)
        & (ranking.chord[row, CEILING, unsigned(first + WINDOW)] < floor)
    )
    return np.uint64(settled) << np.uint64(place)


@inline
def _best_of(
    ranking: Ranking,
    row: int,
    first: int,
    ranks: np.uint64,
    theta: float,
    blocked: np.ndarray,
    work: np.ndarray,
) -> int:
    """NO_ITEM if one of them is blocked, since its band may have ruled out the best of the others."""
    best, most, measure = NO_ITEM, -1.0, unsigned(row) // unsigned(ranking.bins * ranking.groups)
    while ranks:
        rank, ranks = unsigned(first + lowest_bit(ranks)), ranks & (ranks - np.uint64(1))
        item = _available_copy(ranking.copies, ranking.item[row, rank], blocked)
        if item == NO_ITEM:
            return NO_ITEM
        value = value_of(ranking.items, unsigned(item), measure, theta, work)
        if (value > most) | ((value == most) & (item < best)):
            best, most = item, value
    return best


@inline
def _careful_search(
    ranking: Ranking, row: int, within: float, theta: float, blocked: np.ndarray, work: np.ndarray
) -> int:
    """Walk down the row's list, then evaluate the items that might be best: all, if the list falls short."""
    candidates, chords, listed = ranking.item[row], ranking.chord[row], not math.isnan(within)
    last = len(candidates) - 1
    first = _first_available(ranking, row, last, blocked)
    best, floor, best_top, rival_top, reached = NO_ITEM, -math.inf, -math.inf, -math.inf, first
    while listed and reached < last and chords[CEILING, reached] > floor:
        top = chords[START, reached] + chords[SLOPE, reached] * within
        item = _available_copy(ranking.copies, candidates[reached], blocked) if top >= floor else NO_ITEM
        if item != NO_ITEM:
            rival_top = max(rival_top, min(top, best_top))
            floor = max(floor, top - chords[BAND, reached])
            best, best_top = (item, top) if top > best_top else (best, best_top)
        reached = unsigned(reached + 1)
    listed = listed and chords[CEILING, reached] <= floor
    if listed and rival_top < floor:
        return best
    best, most = NO_ITEM, -1.0
    measure, group = divmod(unsigned(unsigned(row) // unsigned(ranking.bins)), unsigned(ranking.groups))
    for place in range(first if listed else 0, reached if listed else len(ranking.group_of_item)):
        if listed:
            contends = chords[START, place] + chords[SLOPE, place] * within >= floor
        else:
            contends = ranking.group_of_item[place] == group
        item = (
            _available_copy(ranking.copies, candidates[place] if listed else unsigned(place), blocked)
            if contends
            else NO_ITEM
        )
        if item != NO_ITEM:
            value = value_of(ranking.items, unsigned(item), measure, theta, work)
            if value > most or (value == most and item < best):
                best, most = item, value
    return best


@always_inline
def settle(
    ranking: Ranking,
    row: int,
    within: float,
    first: int,
    ranks: np.uint64,
    theta: float,
    blocked: np.ndarray,
    work: np.ndarray,
) -> int:
    """The most informative item that is not blocked, given the `ranks` that contend."""
    best = NO_ITEM
    if count_bits(ranks) == 1:
        item = ranking.item[row, unsigned(first + lowest_bit(ranks))]
        best = _available_copy(ranking.copies, item, blocked)
    elif ranks:
        best = _best_of(ranking, row, first, ranks, theta, blocked, work)
    return best if best != NO_ITEM else _careful_search(ranking, row, within, theta, blocked, work)
