"""Finding the most informative available item without evaluating the bank.

The range of θ is cut into bins. Within a bin of width h, an item's log information stays within
bend·h²/8 of its chord, where `bend` bounds its second derivative. Each bin lists its items by the highest
value they can reach there, so a search reads a few chords and stops. Only items whose bands overlap are
evaluated exactly. The choice is therefore always that of a full search, with ties going to the first item
in the bank; the number of bins affects speed alone.
"""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.cat.lanes import NO_ITEM, has
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.simd import at_least, highest, load, lowest_bit, minimum, splat, where
from thetagrid.irt import models
from thetagrid.irt.bank import Bank
from thetagrid.irt.models import Items

# Below this, rounding spoils log information, so the tables give only an upper bound.
_LEAST_LOG_INFORMATION = -50.0
_FLOAT32_SLACK = 3e-5
_CEILING, _START, _SLOPE, _BAND = range(4)
# The first ranks of a bin carry 16-bit marks, two vectors of them; one vector holds a window of chords.
_MARKED, _WINDOW, _NO_MARK = 64, 16, 0xFFFF


class Ranking(NamedTuple):
    items: Items
    group_of_item: np.ndarray
    low: float
    bins_per_unit: float
    item: np.ndarray  # by group, bin and rank; the first of a set of identical items stands for them all
    mark: np.ndarray  # the same for the items that have no copies
    chord: (
        np.ndarray
    )  # by group, bin, quantity and rank; the last rank is a ceiling for all that are not listed
    next_copy: np.ndarray  # by item


def _copies(bank: Bank, group_of_item: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of identical items, and each item's next copy."""
    rows = np.column_stack([*bank.items, group_of_item])
    order = np.lexsort(rows.T)
    repeats = (rows[order[1:]] == rows[order[:-1]]).all(axis=1)
    next_copy = np.full(len(bank), NO_ITEM, dtype=np.int32)
    next_copy[order[:-1][repeats]] = order[1:][repeats]
    return np.sort(order[np.append(True, ~repeats)]), next_copy


def _list_by_ceiling(height: np.ndarray, margin: np.ndarray, chord: np.ndarray) -> np.ndarray:
    """Fill one group's chords from log information by edge and item. Returns the items by bin and rank."""
    ceiling = np.maximum(height[:-1], height[1:]) + margin
    order = np.argsort(-ceiling, axis=1)[:, : chord.shape[2]]
    left, right = (np.take_along_axis(ends, order, axis=1) for ends in (height[:-1], height[1:]))
    ranks, margin = slice(order.shape[1]), margin[order]
    chord[:, _CEILING, ranks] = np.maximum(left, right) + margin
    chord[:, _START, ranks], chord[:, _SLOPE, ranks] = left + margin, right - left
    chord[:, _BAND, ranks] = np.where(np.minimum(left, right) > _LEAST_LOG_INFORMATION, 2 * margin, 1e30)
    return order


def rank(bank: Bank, group_of_item: np.ndarray, low: float, high: float, bins: int, depth: int) -> Ranking:
    """List each group's `depth` most promising items in each of `bins` bins."""
    distinct, next_copy = _copies(bank, group_of_item)
    shape = (group_of_item.max() + 1, bins)
    ranks = max(min(depth, np.bincount(group_of_item[distinct]).max()), _MARKED) + 1
    information = bank.information(np.linspace(low, high, bins + 1))
    height = np.log(
        np.maximum(information, math.exp(_LEAST_LOG_INFORMATION - 1), out=information), out=information
    )
    margin = bank.information_bend() * ((high - low) / bins) ** 2 / 8 + _FLOAT32_SLACK
    item, mark = np.zeros((*shape, ranks), np.uint32), np.full((*shape, ranks), _NO_MARK, np.uint16)
    chord = np.zeros((*shape, 4, ranks), np.float32)
    chord[:, :, [_CEILING, _START]] = -np.inf
    for group in range(shape[0]):
        members = distinct[group_of_item[distinct] == group]
        listed = members[_list_by_ceiling(height[members].T.copy(), margin[members], chord[group])]
        item[group, :, : listed.shape[1]] = listed
        mark[group, :, : listed.shape[1]] = np.where(next_copy[listed] == NO_ITEM, listed, _NO_MARK)
    marks = np.ascontiguousarray(mark[..., :_MARKED])
    return Ranking(bank.items, group_of_item, float(low), bins / (high - low), item, marks, chord, next_copy)


@inline
def _available_copy(ranking: Ranking, item: int, blocked: np.ndarray) -> int:
    copy = int(item)
    while copy != NO_ITEM and has(blocked, copy):
        copy = ranking.next_copy[unsigned(copy)]
    return copy


@inline
def _unmarked_ranks(marks: np.ndarray, taken: np.ndarray) -> np.uint64:
    """A bit for each of the first ranks that holds none of the `taken` items."""
    early, late = load(marks, 0), load(marks, _MARKED // 2)
    early_distance = late_distance = one = splat(np.uint16(1))
    for place in range(len(taken)):
        item = splat(np.uint16(taken[place]))
        early_distance, late_distance = (
            minimum(early_distance, early ^ item),
            minimum(late_distance, late ^ item),
        )
    return at_least(early_distance, one) | at_least(late_distance, one) << np.uint64(_MARKED // 2)


@inline
def _clear_winner(
    ranking: Ranking, group: int, bin: int, within: float, taken: np.ndarray, blocked: np.ndarray
) -> int:
    """The best item, if one window of chords settles it; otherwise NO_ITEM. Nearly free of branches."""
    chords, one = ranking.chord[group, bin], np.uint64(1)
    free = _unmarked_ranks(ranking.mark[group, bin], taken)
    while True:
        first = min(lowest_bit(free), np.uint64(_MARKED - _WINDOW))
        tops = load(chords[_START], first) + load(chords[_SLOPE], first) * splat(np.float32(within))
        tops = where(free >> first, tops, splat(np.float32(-math.inf)))
        floor = highest(tops - load(chords[_BAND], first))
        rivals = at_least(tops, splat(floor))
        if rivals & (rivals - one) or chords[_CEILING, first + np.uint64(_WINDOW)] >= floor:
            return NO_ITEM
        winner = first + lowest_bit(rivals)
        item = _available_copy(ranking, ranking.item[group, bin, winner], blocked)
        if item != NO_ITEM:
            return item
        free ^= one << winner


@inline
def _careful_search(
    ranking: Ranking, group: int, position: float, theta: float, blocked: np.ndarray, work: np.ndarray
) -> int:
    """Walk down the bin's list, then evaluate the items that might be best: all, if the list falls short."""
    listed = 0.0 <= position < ranking.item.shape[1]
    bin = unsigned(position if listed else 0.0)
    candidates, chords, within = ranking.item[group, bin], ranking.chord[group, bin], position - bin
    floor, reached = -math.inf, 0
    while listed and reached < len(candidates) - 1 and chords[_CEILING, reached] > floor:
        if _available_copy(ranking, candidates[reached], blocked) != NO_ITEM:
            floor = max(
                floor, chords[_START, reached] + chords[_SLOPE, reached] * within - chords[_BAND, reached]
            )
        reached += 1
    listed = listed and chords[_CEILING, reached] <= floor
    best, most = NO_ITEM, -1.0
    for place in range(reached if listed else len(ranking.group_of_item)):
        if listed:
            contends = chords[_START, place] + chords[_SLOPE, place] * within >= floor
        else:
            contends = ranking.group_of_item[place] == group
        item = (
            _available_copy(ranking, candidates[place] if listed else place, blocked) if contends else NO_ITEM
        )
        if item != NO_ITEM:
            information = models.information(ranking.items, item, theta, work)
            if information > most or (information == most and item < best):
                best, most = item, information
    return best


@inline
def most_informative(
    ranking: Ranking, group: int, theta: float, taken: np.ndarray, blocked: np.ndarray, work: np.ndarray
) -> int:
    """Of a group's items that are not `blocked`. `taken` lists some of the blocked ones, for speed alone."""
    position = (theta - ranking.low) * ranking.bins_per_unit
    if (
        0.0 <= position < ranking.item.shape[1]
        and len(taken) < _MARKED
        and len(ranking.next_copy) <= _NO_MARK
    ):
        item = _clear_winner(
            ranking, group, unsigned(position), position - unsigned(position), taken, blocked
        )
        if item != NO_ITEM:
            return item
    return _careful_search(ranking, group, position, theta, blocked, work)
