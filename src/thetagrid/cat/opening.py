"""The first steps of a test, worked out once for every pattern of answers.

Where nothing but the answers decides the items, examinees who have answered alike are in the same state.
The book is written by the test's own steps, so reading it gives the very same numbers.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thetagrid.cat.belief import Belief
from thetagrid.cat.lanes import NO_ITEM, OCCUPIED, STEP, Lanes, active, give, latest
from thetagrid.cat.loop import Program
from thetagrid.cat.rig import Rig
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.simd import aligned_zeros, copy_row
from thetagrid.compiled.steps import Step

_MOST_BYTES, _MOST_PATTERNS = 2**22, 2**13


class Book(NamedTuple):
    """A tree in which answer k leads from node n to node n·branches + k + 1."""

    depth: int
    branches: int
    item: np.ndarray  # by node, up to the leaves
    estimate: np.ndarray  # by node: θ and SE
    weights: np.ndarray  # by leaf
    scale: np.ndarray
    node: np.ndarray  # by lane


@inline
def _follow_pattern(lanes: Lanes, book: Book, categories: np.ndarray) -> int:
    """A person's number, written in base `branches`, is their answers."""
    place_value = book.branches ** (book.depth - lanes.counts[STEP])
    for lane in active(lanes):
        item = lanes.choice[lane]
        give(
            lanes,
            lane,
            latest(lanes),
            item,
            min(lanes.person[lane] // place_value % book.branches, categories[item] - 1),
        )
    return 0


@inline
def _write(lanes: Lanes, book: Book, belief: Belief) -> int:
    for lane in range(lanes.counts[OCCUPIED]):
        node = 0
        for step in range(lanes.length[lane]):
            book.item[node] = lanes.given[lane, step]
            node = node * book.branches + lanes.answers[lane, step] + 1
            book.estimate[node, 0], book.estimate[node, 1] = (
                lanes.theta[step + 1, lane],
                lanes.se[step + 1, lane],
            )
        if node >= len(book.item):
            copy_row(belief.weights[lane], book.weights[node - len(book.item)])
            book.scale[node - len(book.item)] = belief.scale[lane]
    return 0


@inline
def _read_item(lanes: Lanes, book: Book) -> int:
    stuck = 0
    for lane in active(lanes):
        book.node[lane] *= lanes.counts[STEP] > 0
        lanes.choice[lane] = book.item[book.node[lane]]
        stuck += lanes.choice[lane] == NO_ITEM
    return stuck


@inline
def _read_estimate(lanes: Lanes, book: Book, belief: Belief) -> int:
    step, theta, se = latest(lanes), lanes.theta[lanes.counts[STEP]], lanes.se[lanes.counts[STEP]]
    for lane in active(lanes):
        node = book.node[lane] = unsigned(book.node[lane] * book.branches + lanes.answers[lane, step] + 1)
        theta[lane], se[lane] = book.estimate[node, 0], book.estimate[node, 1]
    if step + 1 == book.depth:
        for lane in active(lanes):
            leaf = unsigned(book.node[lane] - len(book.item))
            copy_row(book.weights[leaf], belief.weights[lane])
            belief.scale[lane] = book.scale[leaf]
    return 0


def open_with_a_book(rig: Rig, belief: Belief, run: Callable[[Program, int, int], object]) -> None:
    """`run(program, people, items)` gives so many people a test of so many items.

    The first step of `rig.program.answer` gives the answers, and the first of `estimate` updates `belief`.
    """
    branches, nodes = int(rig.bank.categories.max()), len(belief.table.nodes)
    affordable = min(_MOST_PATTERNS, _MOST_BYTES / (8 * nodes), rig.items_to_give / (8 * rig.test.longest))
    depth = min(int(math.log(max(affordable, 1), branches) + 1e-9), rig.test.longest)
    if depth < 2:
        return
    leaves = branches**depth
    inner = (leaves - 1) // (branches - 1)
    item, estimate = np.full(inner, NO_ITEM, np.int32), np.zeros((inner + leaves, 2))
    book = Book(
        depth,
        branches,
        item,
        estimate,
        aligned_zeros(leaves, nodes),
        np.ones(leaves),
        np.zeros(rig.width, np.uint32),
    )
    program, lanes = rig.program, rig.lanes
    answer = [Step(_follow_pattern, lanes, book, rig.bank.items.categories), *program.answer[1:]]
    run(
        dataclasses.replace(
            program, answer=answer, stop=[], overrule=[], finish=[Step(_write, lanes, book, belief)]
        ),
        leaves,
        depth,
    )
    program.opening_items = depth
    program.opening_pick = [Step(_read_item, lanes, book)]
    program.opening_estimate = [Step(_read_estimate, lanes, book, belief), *program.estimate[1:]]
