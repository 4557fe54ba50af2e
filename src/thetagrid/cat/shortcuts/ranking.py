"""Tables for finding the most informative available item without evaluating the bank.

The range of θ is cut into bins. Within a bin of width h, an item's log information stays within
bend·h²/8 of its chord, where `bend` bounds its second derivative. Each bin lists its items by the highest
value they can reach there, so a search reads a few chords and stops. Only items whose bands overlap are
evaluated exactly. The choice is therefore always that of a full search, with ties going to the first item
in the bank; the number of bins affects speed alone.

A table can hold several measures: measure 0 is information, and measure k + 1 is category k's part of it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import kernel, unsigned
from thetagrid.compiled.simd import (
    aligned_zeros,
)
from thetagrid.irt.bank import Bank
from thetagrid.irt.models import Items

# Below this, rounding spoils log information, so the tables give only an upper bound.
_LEAST_LOG_INFORMATION = -50.0
_FLOAT32_SLACK = 3e-5
CEILING, START, SLOPE, BAND = range(4)
# The first ranks of a bin carry 16-bit marks, two vectors of them; one vector holds a window of chords.
MARKED, WINDOW, NO_MARK = 64, 16, 0xFFFF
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
            chord[bin, CEILING, rank] = max(left, right) + above
            chord[bin, START, rank], chord[bin, SLOPE, rank] = left + above, right - left
            is_trusted = min(left, right) > _LEAST_LOG_INFORMATION
            chord[bin, BAND, rank] = above + error[item, 1] if is_trusted else 1e30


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


def _blank_ranking(
    bank: Bank, group_of_item: np.ndarray, original: np.ndarray, edges: np.ndarray, ranks: int, measures: int
) -> Ranking:
    groups, bins, low = int(group_of_item.max()) + 1, len(edges) - 1, float(edges[0])
    size, per_unit = measures * groups * bins, bins / (float(edges[-1]) - low)
    item, mark = np.zeros((size, ranks), np.uint32), aligned_zeros(size, MARKED // 4).view(np.uint16)
    mark[:] = NO_MARK
    chord = np.zeros((size, 4, ranks), np.float32)
    chord[:, [CEILING, START]] = -np.inf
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
    mark_of = np.where((last_copy == everything) | in_order, last_copy, NO_MARK)
    ranks = max(min(depth, int(np.bincount(group_of_item[distinct]).max())), MARKED) + 1
    table = _blank_ranking(bank, group_of_item, original, edges, ranks, measures)
    for measure, (values, bend) in enumerate(_measures(bank, edges, measures > 1)):
        height = np.log(np.maximum(values, math.exp(_LEAST_LOG_INFORMATION - 1), out=values), out=values)
        error = bend / table.bins_per_unit**2 / 8 + _FLOAT32_SLACK
        for group in range(table.groups):
            start = (measure * table.groups + group) * table.bins
            members, rows = distinct[group_of_item[distinct] == group], slice(start, start + table.bins)
            listed = _list_by_ceiling(height, error, members, table.item[rows], table.chord[rows])
            marked = min(listed, MARKED)
            table.mark[rows, :marked] = mark_of.take(table.item[rows, :marked])
    return table
