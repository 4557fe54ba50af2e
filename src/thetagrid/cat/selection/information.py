"""The most Fisher information at the current estimate: all of it, or one category's part."""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.cat.lanes import NO_ITEM, STEP, Lanes, choosing, latest, new_lanes
from thetagrid.cat.ranking import (
    UNSETTLED,
    WINDOW,
    Ranking,
    blank_ranking,
    clear_runner_up,
    clear_winner,
    locate,
    marks_serve,
    rank,
    settle,
    value_of,
    window_by_marks,
    window_by_walking,
)
from thetagrid.cat.rig import ANY_GROUP, Groups, Outline, Rig
from thetagrid.cat.selection.criterion import Selection
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.steps import Step
from thetagrid.irt.bank import Bank
from thetagrid.irt.grid import NormalPrior
from thetagrid.irt.models import workspace
from thetagrid.simulation.settings import SettingError, Theta

_MOST_BINS = 2048
_MOST_TABLE_VALUES = 3_000_000


def _span(test: Outline) -> tuple[float, float]:
    """The θ that estimates can be expected to take. Beyond that, searches are full."""
    scoring, prior = test.scoring, test.scoring.prior.build()
    if scoring.steering != "eap":
        return scoring.range.low - 1e-6, scoring.range.high + 1e-6
    if not isinstance(prior, NormalPrior):
        return prior.low, prior.high
    nodes, weights = test.population.quadrature
    likely = np.append(nodes[weights > weights.max() * 1e-4], prior.mean)
    return math.floor(likely.min() - 0.25), math.ceil(likely.max() + 0.25)


def ranking(rig: Rig, measures: int = 1) -> Ranking:
    """Its span and depth are rounded up, so that more conditions can share it."""
    test, groups, size = rig.test, rig.groups.of_item, len(rig.bank)
    low, high = _span(test)
    depth = max(8 * test.longest, 512) if rig.blocks_unseen_items else test.longest + 32
    depth += -depth % 32

    def make() -> Ranking:
        # Building the table costs in proportion to the bins, and exact evaluations to their width squared.
        bends = (high - low) * math.sqrt(np.quantile(rig.bank.information_bend().sum(axis=1), 0.9))
        worthwhile = min(2 * (bends**2 * rig.items_to_give / (size * measures)) ** (1 / 3), 32 * bends)
        affordable = _MOST_TABLE_VALUES / (measures * max(size, 64 * (groups.max() + 1)))
        edges = np.linspace(low, high, max(int(min(worthwhile, _MOST_BINS, affordable)), 8) + 1)
        return rank(rig.bank, groups, edges, depth, test.by_merit_alone, measures)

    shape = low, high, depth, measures, rig.items_to_give
    return rig.table(("ranking", shape, groups.tobytes(), test.by_merit_alone), make)


class _Search(NamedTuple):
    """By lane, between the stages of a search."""

    measure: np.ndarray
    theta: np.ndarray
    row: np.ndarray
    within: np.ndarray
    first: np.ndarray
    ranks: np.ndarray
    winner: np.ndarray


def _new_search(measure: np.ndarray) -> _Search:
    kinds = (float, np.uint32, float, np.uint32, np.uint64, np.uint32)
    return _Search(measure, *(np.zeros(len(measure), kind) for kind in kinds))


# Each stage has its own loop over the lanes: the processor overlaps short bodies, but not a long one.
@inline
def _find_windows(
    lanes: Lanes, groups: Groups, table: Ranking, at: float, walk: int, exact: int, search: _Search
) -> int:
    step, theta = lanes.counts[STEP], lanes.theta[lanes.counts[STEP]]
    for lane in choosing(lanes):
        search.theta[lane] = theta[lane] if math.isnan(at) else at
        search.row[lane], search.within[lane] = locate(
            table, search.measure[lane], groups.due[lane], search.theta[lane]
        )
    if walk or not marks_serve(table, step):
        for lane in choosing(lanes):
            search.first[lane], search.ranks[lane] = window_by_walking(
                table, search.row[lane], lanes.blocked[lane]
            )
    else:
        for lane in choosing(lanes):
            taken = lanes.given[lane][: unsigned(step + lanes.passed[lane])]
            search.first[lane], search.ranks[lane] = window_by_marks(table, search.row[lane], taken, exact)
    return 0


@inline
def _find_winners(lanes: Lanes, table: Ranking, search: _Search) -> int:
    for lane in choosing(lanes):
        search.winner[lane] = clear_winner(
            table, search.row[lane], search.within[lane], search.first[lane], search.ranks[lane]
        )
    return 0


@inline
def _find_runners_up(lanes: Lanes, table: Ranking, search: _Search, scratch: np.ndarray) -> int:
    """Pass over the items that randomesque wants passed, in one go where the bands allow."""
    for lane in choosing(lanes):
        row, within, first, ranks = (
            search.row[lane],
            search.within[lane],
            search.first[lane],
            search.ranks[lane],
        )
        search.winner[lane] = clear_runner_up(table, row, within, first, ranks, lanes.to_pass[lane], scratch)
        lanes.to_pass[lane] *= search.winner[lane] == UNSETTLED
    return 0


@inline
def _settle(lanes: Lanes, table: Ranking, search: _Search, work: np.ndarray) -> int:
    stuck = 0
    for lane in choosing(lanes):
        row, within, winner = search.row[lane], search.within[lane], search.winner[lane]
        lanes.choice[lane] = settle(table, row, within, winner, search.theta[lane], lanes.blocked[lane], work)
        stuck += lanes.choice[lane] == NO_ITEM
    return stuck


@inline
def best_of_groups(
    table: Ranking,
    measure: int,
    weights: np.ndarray,
    theta: float,
    taken: np.ndarray,
    blocked: np.ndarray,
    work: np.ndarray,
) -> tuple[int, float]:
    """The item with the most weighted information, and that value. A weight of 0 closes a group."""
    best, most = NO_ITEM, -1.0
    for group in range(len(weights)):
        if not weights[group]:
            continue
        row, within = locate(table, measure, group, theta)
        if marks_serve(table, len(taken)):
            first, ranks = window_by_marks(table, row, taken, 0)
        else:
            first, ranks = window_by_walking(table, row, blocked)
        winner = clear_winner(table, row, within, first, ranks)
        item = settle(table, row, within, winner, theta, blocked, work)
        if item != NO_ITEM:
            value = weights[group] * value_of(table.items, item, measure, theta, work)
            if value > most or (value == most and item < best):
                best, most = item, value
    return best, most


@inline
def _pick_by_priority(
    lanes: Lanes, groups: Groups, table: Ranking, at: float, measure: np.ndarray, work: np.ndarray
) -> int:
    step, stuck = lanes.counts[STEP], 0
    for lane in choosing(lanes):
        theta = lanes.theta[step, lane] if math.isnan(at) else at
        taken = lanes.given[lane][: step + lanes.passed[lane]]
        lanes.choice[lane] = best_of_groups(
            table, measure[lane], groups.priority[lane], theta, taken, lanes.blocked[lane], work
        )[0]
        stuck += lanes.choice[lane] == NO_ITEM
    return stuck


def _install_search(rig: Rig, table: Ranking, measure: np.ndarray, at: float = math.nan) -> None:
    """`measure` is by lane."""
    lanes, steps, work = rig.lanes, rig.program.pick, workspace(rig.bank.items)
    if rig.groups.due[0] == ANY_GROUP:
        steps.append(Step(_pick_by_priority, lanes, rig.groups, table, at, measure, work))
        return
    search = _new_search(measure)
    walk, exact = int(rig.blocks_unseen_items), int(rig.passes_over)
    steps.append(Step(_find_windows, lanes, rig.groups, table, at, walk, exact, search))
    if rig.passes_over and not len(table.copies.word):
        steps.append(Step(_find_runners_up, lanes, table, search, np.zeros(2 * WINDOW, np.float32)))
    else:
        steps.append(Step(_find_winners, lanes, table, search))
    steps.append(Step(_settle, lanes, table, search, work))


def compile_search() -> None:
    """Its first stage, which unlike the last needs nothing of the models."""
    bank, first = Bank.of(["any"], ["2PL"], [[1.0, 0.0, 0.0, 1.0]]), np.zeros(1, np.uint32)
    table = blank_ranking(bank, first, first, np.arange(2), 2, 1)
    groups = Groups(first, np.zeros(1, np.int32), np.ones((1, 1)))
    Step(_find_windows, new_lanes(1, 1, 1, 0), groups, table, 0.0, 0, 0, _new_search(first))


class ByTable(Selection):
    lanes = 192


class MaxInformation(ByTable):
    """The most Fisher information at the current estimate."""

    at: Theta | None = None
    """Use this θ, such as a pass mark, in place of the estimate."""

    def install(self, rig: Rig) -> None:
        at = math.nan if self.at is None else self.at
        _install_search(rig, ranking(rig), np.zeros(rig.width, np.uint32), at)


@inline
def _follow_the_answer(lanes: Lanes, measure: np.ndarray) -> int:
    for lane in choosing(lanes):
        measure[lane] = lanes.answers[lane, latest(lanes)] + 1 if lanes.counts[STEP] else 0
    return 0


class CategoryInformation(ByTable):
    """De Ayala's: information, times the probability of the category chosen on the previous item."""

    def check(self, test: Outline) -> None:
        if np.ptp(test.bank.categories):
            raise SettingError(
                "selection.rule", "category-info needs items that all have the same categories."
            )

    def install(self, rig: Rig) -> None:
        measure = np.zeros(rig.width, np.uint32)
        rig.program.prepare.append(Step(_follow_the_answer, rig.lanes, measure))
        _install_search(rig, ranking(rig, 1 + int(rig.bank.categories.max())), measure)
