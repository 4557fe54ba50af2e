"""Finding the most informative available item without evaluating the bank.

The range of θ is cut into bins. Within a bin of width h, an item's log information stays within
bend·h²/8 of its chord, where `bend` bounds its second derivative. Each bin lists its items by the highest
value they can reach there, so a search reads a few chords and stops. Only items whose bands overlap are
evaluated exactly. The choice is therefore always that of a full search, with ties going to the first item
in the bank; the number of bins affects speed alone.

A table can hold several measures: measure 0 is information, and measure k + 1 is category k's part of it.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from thetagrid.cat.engine.batch import NO_ITEM, has
from thetagrid.compiled import always_inline, inline, kernel, unsigned
from thetagrid.compiled.simd import (
    aligned_zeros,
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
from thetagrid.irt.bank import Bank
from thetagrid.irt.models import Items

# Below this, rounding spoils log information, so the tables give only an upper bound.
_LEAST_LOG_INFORMATION = -50.0
_FLOAT32_SLACK = 3e-5
_CEILING, _START, _SLOPE, _BAND = range(4)
# The first ranks of a bin carry 16-bit marks, two vectors of them; one vector holds a window of chords.
_MARKED, WINDOW, _NO_MARK = 64, 16, 0xFFFF
_ITEM_BITS = 2**24 - 1  # what they take from a float64 is less than float32 rounds away


class Copies(NamedTuple):
    """Sets of identical items, each as words of bits. A set is listed under its first item."""

    start: np.ndarray  # by item: where its words begin, and so where the previous item's end
    word: np.ndarray
    bits: np.ndarray


class Ranking(NamedTuple):
    """A row is a bin of one group, under one measure."""

    items: Items
    group_of_item: np.ndarray
    groups: int
    low: float
    bins_per_unit: float
    bins: int
    item: np.ndarray  # by row and rank; the first of a set of identical items stands for them all
    mark: np.ndarray  # by row and rank: once this item is taken, the rank has nothing left
    chord: np.ndarray  # by row, quantity and rank; the last rank is a ceiling for all that are not listed
    copies: Copies


def _originals(bank: Bank, group_of_item: np.ndarray) -> np.ndarray:
    """For each item, the first that is identical to it."""
    rows = np.column_stack([*bank.items, group_of_item]) + 0.0  # -0.0 is 0.0
    first: dict[bytes, int] = {}
    as_bytes = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
    return np.array([first.setdefault(row, item) for item, row in enumerate(as_bytes)])


def _copies(original: np.ndarray) -> Copies:
    size = len(original)
    items = np.flatnonzero(original != np.arange(size))
    pairs, pair_of_item = np.unique(original[items] * size + items // 64, return_inverse=True)
    bits = np.zeros(len(pairs), np.uint64)
    np.bitwise_or.at(bits, pair_of_item, np.uint64(1) << (items % 64).astype(np.uint64))
    start = np.searchsorted(pairs // size, np.arange(size + 1))
    return Copies(start.astype(np.uint32), (pairs % size).astype(np.uint32), bits)


@kernel
def _sort_keys(height: np.ndarray, error: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    """Ceilings by bin and member, negated. Their last bits name the item, which spares a slow argsort."""
    for bin in range(len(out)):
        for place, item in enumerate(members):
            ceiling = max(height[item, bin], height[item, bin + 1]) + error[item, 0]
            out[bin, place] = np.float64(-ceiling).view(np.int64) & ~_ITEM_BITS | item


@kernel
def _fill(
    height: np.ndarray, error: np.ndarray, keys: np.ndarray, listed: np.ndarray, chord: np.ndarray
) -> None:
    for bin in range(len(keys)):
        for rank in range(keys.shape[1]):
            listed[bin, rank] = item = unsigned(keys[bin, rank] & _ITEM_BITS)
            left, right, above = height[item, bin], height[item, bin + 1], error[item, 0]
            chord[bin, _CEILING, rank] = max(left, right) + above
            chord[bin, _START, rank], chord[bin, _SLOPE, rank] = left + above, right - left
            is_trusted = min(left, right) > _LEAST_LOG_INFORMATION
            chord[bin, _BAND, rank] = above + error[item, 1] if is_trusted else 1e30


def _list_by_ceiling(
    height: np.ndarray, error: np.ndarray, members: np.ndarray, listed: np.ndarray, chord: np.ndarray
) -> int:
    """Fill one group's rows from log information by item and edge. Returns how many ranks are taken.

    `error` has two columns: how far each item can lie above its chord, and how far below.
    """
    keys, ranks = np.empty((len(listed), len(members))), min(listed.shape[1], len(members))
    _sort_keys(height, error, members, keys.view(np.int64))
    keys.partition(ranks - 1)
    _fill(height, error, np.sort(keys[:, :ranks]).view(np.int64), listed, chord)
    return ranks


def _measures(bank: Bank, edges: np.ndarray, by_category: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each by item and edge, with the bounds on how its log bends."""
    yield bank.information(edges), (bend := bank.information_bend())
    if by_category:
        # In every model, (log P)″ is within a quarter of the steepness squared.
        bend = bend + bank.steepness()[:, None] ** 2 / 4
        yield from ((values, bend) for values in bank.category_information(edges).swapaxes(0, 1).copy())


def blank_ranking(
    bank: Bank, group_of_item: np.ndarray, original: np.ndarray, edges: np.ndarray, ranks: int, measures: int
) -> Ranking:
    groups, bins, low = int(group_of_item.max()) + 1, len(edges) - 1, float(edges[0])
    size, per_unit = measures * groups * bins, bins / (float(edges[-1]) - low)
    item, mark = np.zeros((size, ranks), np.uint32), aligned_zeros(size, _MARKED // 4).view(np.uint16)
    mark[:] = _NO_MARK
    chord = np.zeros((size, 4, ranks), np.float32)
    chord[:, [_CEILING, _START]] = -np.inf
    return Ranking(
        bank.items, group_of_item, groups, low, per_unit, bins, item, mark, chord, _copies(original)
    )


def rank(
    bank: Bank, group_of_item: np.ndarray, edges: np.ndarray, depth: int, in_order: bool, measures: int
) -> Ranking:
    """List each group's `depth` most promising items in each bin, for one measure or all. Bins are even.

    `in_order` promises that no copy of an item is administered while an earlier one could still be.
    """
    original, everything = _originals(bank, group_of_item), np.arange(len(bank))
    distinct, last_copy = everything[original == everything], everything.copy()
    np.maximum.at(last_copy, original, everything)
    mark_of = np.where((last_copy == everything) | in_order, last_copy, _NO_MARK)
    ranks = max(min(depth, int(np.bincount(group_of_item[distinct]).max())), _MARKED) + 1
    table = blank_ranking(bank, group_of_item, original, edges, ranks, measures)
    for measure, (values, bend) in enumerate(_measures(bank, edges, measures > 1)):
        height = np.log(np.maximum(values, math.exp(_LEAST_LOG_INFORMATION - 1), out=values), out=values)
        error = bend / table.bins_per_unit**2 / 8 + _FLOAT32_SLACK
        for group in range(table.groups):
            start = (measure * table.groups + group) * table.bins
            members, rows = distinct[group_of_item[distinct] == group], slice(start, start + table.bins)
            marked = min(
                _list_by_ceiling(height, error, members, table.item[rows], table.chord[rows]), _MARKED
            )
            table.mark[rows, :marked] = mark_of.take(table.item[rows, :marked])
    return table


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
    marks, half = ranking.mark[row], unsigned(_MARKED // 2)
    late = _untaken(marks, half, taken) if exact or len(taken) >= half else ~np.uint64(0)
    ranks = _untaken(marks, unsigned(0), taken) | late << np.uint64(half)
    first = min(lowest_bit(ranks), np.uint64(_MARKED - WINDOW))
    return unsigned(first), ranks >> first


@inline
def marks_serve(ranking: Ranking, taken: int) -> bool:
    return taken <= _MARKED - WINDOW and len(ranking.group_of_item) <= _NO_MARK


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
    tops = load(chords[_START], first) + load(chords[_SLOPE], first) * splat(np.float32(within))
    tops = where(ranks, tops, splat(np.float32(-math.inf)))
    return tops, tops - load(chords[_BAND], first)


@inline
def contenders(ranking: Ranking, row: int, within: float, first: int, ranks: np.uint64) -> np.uint64:
    """Those of a window's ranks that may be best. None, if the best may lie beyond it."""
    tops, floors = _bands(ranking, row, within, first, ranks)
    floor = highest(floors)
    suffices = ranking.chord[row, _CEILING, unsigned(first + WINDOW)] < floor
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
        & (ranking.chord[row, _CEILING, unsigned(first + WINDOW)] < floor)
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
    while listed and reached < last and chords[_CEILING, reached] > floor:
        top = chords[_START, reached] + chords[_SLOPE, reached] * within
        item = _available_copy(ranking.copies, candidates[reached], blocked) if top >= floor else NO_ITEM
        if item != NO_ITEM:
            rival_top = max(rival_top, min(top, best_top))
            floor = max(floor, top - chords[_BAND, reached])
            best, best_top = (item, top) if top > best_top else (best, best_top)
        reached = unsigned(reached + 1)
    listed = listed and chords[_CEILING, reached] <= floor
    if listed and rival_top < floor:
        return best
    best, most = NO_ITEM, -1.0
    measure, group = divmod(unsigned(unsigned(row) // unsigned(ranking.bins)), unsigned(ranking.groups))
    for place in range(first if listed else 0, reached if listed else len(ranking.group_of_item)):
        if listed:
            contends = chords[_START, place] + chords[_SLOPE, place] * within >= floor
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
        best = _available_copy(
            ranking.copies, ranking.item[row, unsigned(first + lowest_bit(ranks))], blocked
        )
    elif ranks:
        best = _best_of(ranking, row, first, ranks, theta, blocked, work)
    return best if best != NO_ITEM else _careful_search(ranking, row, within, theta, blocked, work)
