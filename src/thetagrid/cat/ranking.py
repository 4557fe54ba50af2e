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

from thetagrid.cat.lanes import NO_ITEM, is_blocked
from thetagrid.compiled import inline, unsigned
from thetagrid.irt import models
from thetagrid.irt.bank import Bank
from thetagrid.irt.models import Items

# Below this, rounding spoils log information, so the tables give only an upper bound.
_LEAST_LOG_INFORMATION = -50.0
_FLOAT32_SLACK = 3e-5
_CEILING, _START, _SLOPE, _BAND = range(4)


class Ranking(NamedTuple):
    low: float
    bins_per_unit: float
    item: np.ndarray  # by bin and rank; the first of a set of identical items stands for them all
    chord: np.ndarray  # by bin and rank; the last rank holds only a ceiling for every item not listed
    next_copy: np.ndarray  # by item


def _copies(bank: Bank) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of identical items, and each item's next copy."""
    rows = np.column_stack(bank.items)
    order = np.lexsort(rows.T)
    repeats = (rows[order[1:]] == rows[order[:-1]]).all(axis=1)
    next_copy = np.full(len(bank), NO_ITEM, dtype=np.int32)
    next_copy[order[:-1][repeats]] = order[1:][repeats]
    return np.sort(order[np.append(True, ~repeats)]), next_copy


def rank(bank: Bank, low: float, high: float, bins: int, depth: int) -> Ranking:
    """List the `depth` most promising items in each of `bins` bins."""
    distinct, next_copy = _copies(bank)
    depth = min(depth, len(distinct))
    information = bank.information(np.linspace(low, high, bins + 1))[distinct].T
    height = np.log(np.maximum(information, math.exp(_LEAST_LOG_INFORMATION - 1)), order="C")
    margin = bank.information_bend()[distinct] * ((high - low) / bins) ** 2 / 8 + _FLOAT32_SLACK
    ceiling = np.maximum(height[:-1], height[1:]) + margin
    order = np.argsort(-ceiling, axis=1)[:, : depth + 1]
    listed = order[:, :depth]
    left, right = (np.take_along_axis(ends, listed, axis=1) for ends in (height[:-1], height[1:]))
    chord = np.full((bins, depth + 1, 4), -np.inf, dtype=np.float32)
    chord[:, : order.shape[1], _CEILING] = np.take_along_axis(ceiling, order, axis=1)
    chord[:, :depth, _START] = left + margin[listed]
    chord[:, :depth, _SLOPE] = right - left
    chord[:, :depth, _BAND] = np.where(
        np.minimum(left, right) > _LEAST_LOG_INFORMATION, 2 * margin[listed], 1e30
    )
    return Ranking(
        float(low), bins / (high - low), np.ascontiguousarray(distinct[listed], np.uint32), chord, next_copy
    )


@inline
def _available_copy(ranking: Ranking, item: int, blocked: np.ndarray) -> int:
    copy = int(item)
    while copy != NO_ITEM and is_blocked(blocked, copy):
        copy = ranking.next_copy[unsigned(copy)]
    return copy


@inline
def most_informative(
    ranking: Ranking, items: Items, theta: float, blocked: np.ndarray, work: np.ndarray
) -> int:
    position = (theta - ranking.low) * ranking.bins_per_unit
    listed = 0.0 <= position < len(ranking.item)
    bin = np.uint64(position if listed else 0.0)
    within = position - bin
    candidates, chords = ranking.item[bin], ranking.chord[bin]
    best, best_floor, best_top, rival_top = NO_ITEM, -math.inf, -math.inf, -math.inf
    reached = 0
    while listed and reached < len(candidates) and chords[reached, _CEILING] >= best_floor:
        item = _available_copy(ranking, candidates[reached], blocked)
        if item != NO_ITEM:
            top = chords[reached, _START] + chords[reached, _SLOPE] * within
            floor = top - chords[reached, _BAND]
            rival_top = max(rival_top, best_top if floor > best_floor else top)
            if floor > best_floor:
                best, best_floor, best_top = item, floor, top
        reached += 1
    listed = listed and chords[reached, _CEILING] < best_floor
    if listed and rival_top < best_floor:
        return best

    most = -1.0
    for place in range(reached if listed else len(items.family)):
        if listed and chords[place, _START] + chords[place, _SLOPE] * within < best_floor:
            continue
        item = _available_copy(ranking, candidates[place] if listed else place, blocked)
        if item != NO_ITEM:
            information = models.information(items, item, theta, work)
            if information > most or (information == most and item < best):
                best, most = item, information
    return best
