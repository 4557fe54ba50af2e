"""The most Fisher information at the current estimate: all of it, or one category's part."""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.cat.engine.batch import NO_ITEM, STEP, Batch, active, choosing, latest, ruled_out
from thetagrid.cat.engine.builder import ANY_GROUP, Groups, Promise, TestBuilder, TestSpec
from thetagrid.cat.rules.selection.criterion import Selection
from thetagrid.cat.shortcuts.ranked_search import (
    clear_runner_up,
    contenders,
    locate,
    marks_serve,
    settle,
    value_of,
    window_by_marks,
    window_by_walking,
)
from thetagrid.cat.shortcuts.ranking import WINDOW, Ranking, rank
from thetagrid.compiled import inline, unsigned
from thetagrid.compiled.steps import Step
from thetagrid.irt.all_information import ByFamily, all_information, by_family
from thetagrid.irt.models import Items, workspace
from thetagrid.irt.scoring.priors import UniformPrior
from thetagrid.simulation.context import Context
from thetagrid.simulation.settings import SettingError, Theta

_MOST_BINS = 2048
_MOST_TABLE_VALUES = 3_000_000


def span_of_estimates(spec: TestSpec) -> tuple[float, float]:
    """The θ that estimates can be expected to take. Beyond that, searches are full."""
    scoring, prior = spec.scoring, spec.scoring.prior.build()
    if scoring.interim_estimator != "eap":
        return scoring.range.low - 1e-6, scoring.range.high + 1e-6
    if isinstance(prior, UniformPrior):
        return prior.low, prior.high
    nodes, weights = spec.population.quadrature
    likely = np.append(nodes[weights > weights.max() * 1e-4], prior.mean)
    return math.floor(likely.min() - 0.25), math.ceil(likely.max() + 0.25)


def ranking(builder: TestBuilder, measures: int = 1) -> Ranking:
    """Its span and depth are rounded up, so that more conditions can share it."""
    spec, groups, size = builder.spec, builder.groups.of_item, len(builder.bank)
    low, high = span_of_estimates(spec)
    depth = max(8 * spec.longest, 512) if builder.blocks_unseen_items else spec.longest + 32
    depth += -depth % 32

    def make() -> Ranking:
        # Building the table costs in proportion to the bins, and exact evaluations to their width squared.
        bends = (high - low) * math.sqrt(np.quantile(builder.bank.information_bend().sum(axis=1), 0.9))
        worthwhile = 2 * (bends**2 * builder.items_to_administer / (size * measures)) ** (1 / 3)
        # More would crowd the processor's cache. Telling the best few items apart takes more than the best.
        worthwhile = min(worthwhile, (32 if builder.passes_over else 16) * bends)
        affordable = _MOST_TABLE_VALUES / (measures * max(size, 64 * (groups.max() + 1)))
        edges = np.linspace(low, high, max(int(min(worthwhile, _MOST_BINS, affordable)), 8) + 1)
        return rank(builder.bank, groups, edges, depth, spec.by_merit_alone, measures)

    shape = low, high, depth, measures, builder.items_to_administer, builder.passes_over
    return builder.table(("ranking", shape, groups.tobytes(), spec.by_merit_alone), make)


class _Search(NamedTuple):
    """By person, between the stages of a search."""

    measure: np.ndarray
    theta: np.ndarray
    row: np.ndarray
    within: np.ndarray
    first: np.ndarray
    ranks: np.ndarray


def _new_search(measure: np.ndarray) -> _Search:
    kinds = (float, np.uint32, float, np.uint32, np.uint64)
    return _Search(measure, *(np.zeros(len(measure), kind) for kind in kinds))


# Each stage has its own loop over the batch: the processor overlaps short bodies, but not a long one.
@inline
def _find_windows(
    batch: Batch, groups: Groups, table: Ranking, at: float, walk: int, exact: int, search: _Search
) -> int:
    step, theta = batch.counts[STEP], batch.theta[batch.counts[STEP]]
    for person in choosing(batch):
        search.theta[person] = theta[person] if math.isnan(at) else at
        search.row[person], search.within[person] = locate(
            table, search.measure[person], groups.due[person], search.theta[person]
        )
    if walk or not marks_serve(table, step):
        for person in choosing(batch):
            search.first[person], search.ranks[person] = window_by_walking(
                table, search.row[person], batch.blocked[person]
            )
    else:
        for person in choosing(batch):
            taken = batch.items[person][: unsigned(step + batch.passed[person])]
            search.first[person], search.ranks[person] = window_by_marks(
                table, search.row[person], taken, exact
            )
    return 0


@inline
def _find_contenders(batch: Batch, table: Ranking, search: _Search) -> int:
    for person in choosing(batch):
        search.ranks[person] = contenders(
            table, search.row[person], search.within[person], search.first[person], search.ranks[person]
        )
    return 0


@inline
def _find_runners_up(batch: Batch, table: Ranking, search: _Search, scratch: np.ndarray) -> int:
    """Pass over the items that randomesque wants passed, in one go where the bands allow."""
    for person in choosing(batch):
        row, within, first, ranks = (
            search.row[person],
            search.within[person],
            search.first[person],
            search.ranks[person],
        )
        search.ranks[person] = clear_runner_up(
            table, row, within, first, ranks, batch.to_pass[person], scratch
        )
        batch.to_pass[person] *= search.ranks[person] == 0
    return 0


@inline
def _settle(batch: Batch, table: Ranking, search: _Search, work: np.ndarray) -> int:
    stuck = 0
    for person in choosing(batch):
        row, within, theta = search.row[person], search.within[person], search.theta[person]
        batch.choice[person] = settle(
            table, row, within, search.first[person], search.ranks[person], theta, batch.blocked[person], work
        )
        stuck += batch.choice[person] == NO_ITEM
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
        ranks = contenders(table, row, within, first, ranks)
        item = settle(table, row, within, first, ranks, theta, blocked, work)
        if item != NO_ITEM:
            value = weights[group] * value_of(table.items, item, measure, theta, work)
            if value > most or (value == most and item < best):
                best, most = item, value
    return best, most


class Remainder(NamedTuple):
    """For finding the most informative item left, whatever content and exposure rules would say."""

    table: Ranking
    every_group: np.ndarray
    blocked: np.ndarray
    work: np.ndarray


def remainder(builder: TestBuilder) -> Remainder:
    groups = np.ones(builder.groups.priority.shape[1])
    return Remainder(ranking(builder), groups, builder.batch.blocked[0].copy(), workspace(builder.bank.items))


@inline
def most_informative_left(batch: Batch, person: int, left: Remainder) -> tuple[int, float]:
    step = batch.counts[STEP]
    for word in range(len(left.blocked)):
        left.blocked[word] = ruled_out(batch, person, word)
    theta, taken = batch.theta[step, person], batch.items[person][:step]
    return best_of_groups(left.table, 0, left.every_group, theta, taken, left.blocked, left.work)


@inline
def _pick_by_priority(
    batch: Batch, groups: Groups, table: Ranking, at: float, measure: np.ndarray, work: np.ndarray
) -> int:
    step, stuck = batch.counts[STEP], 0
    for person in choosing(batch):
        theta = batch.theta[step, person] if math.isnan(at) else at
        taken = batch.items[person][: step + batch.passed[person]]
        batch.choice[person] = best_of_groups(
            table, measure[person], groups.priority[person], theta, taken, batch.blocked[person], work
        )[0]
        stuck += batch.choice[person] == NO_ITEM
    return stuck


def _install_search(builder: TestBuilder, table: Ranking, measure: np.ndarray, at: float = math.nan) -> None:
    """`measure` is by person."""
    batch, steps, work = builder.batch, builder.program.pick, workspace(builder.bank.items)
    if builder.groups.due[0] == ANY_GROUP:
        steps.append(Step(_pick_by_priority, batch, builder.groups, table, at, measure, work))
        return
    search = _new_search(measure)
    walk, exact = int(builder.blocks_unseen_items), int(builder.passes_over)
    steps.append(Step(_find_windows, batch, builder.groups, table, at, walk, exact, search))
    if builder.passes_over and not len(table.copies.word):
        steps.append(Step(_find_runners_up, batch, table, search, np.zeros(2 * WINDOW, np.float32)))
    else:
        steps.append(Step(_find_contenders, batch, table, search))
    steps.append(Step(_settle, batch, table, search, work))


@inline
def _score_information(batch: Batch, tables: ByFamily, at: float, scores: np.ndarray) -> int:
    for person in active(batch):
        all_information(
            tables, batch.theta[batch.counts[STEP], person] if math.isnan(at) else at, scores[person]
        )
    return 0


@inline
def _score_by_category(batch: Batch, items: Items, work: np.ndarray, scores: np.ndarray) -> int:
    step = batch.counts[STEP]
    for person in active(batch):
        theta = batch.theta[step, person]
        measure = int(batch.responses[person, latest(batch)]) + 1 if step else 0
        for item in range(scores.shape[1]):
            scores[person, item] = value_of(items, item, measure, theta, work)
    return 0


class ByTable(Selection):
    batch_size = 96


class MaxInformation(ByTable):
    """The most Fisher information at the current estimate."""

    at: Theta | None = None
    """Use this θ, such as a pass mark, in place of the estimate."""

    def scorer(self, builder: TestBuilder, scores: np.ndarray) -> Step:
        items, at = builder.bank.items, math.nan if self.at is None else self.at
        return Step(_score_information, builder.batch, by_family(items), at, scores)

    def promises(self, context: Context) -> Promise:
        return Promise.EVERYTHING

    def install(self, builder: TestBuilder) -> None:
        at = math.nan if self.at is None else self.at
        _install_search(builder, ranking(builder), np.zeros(builder.width, np.uint32), at)


@inline
def _follow_the_response(batch: Batch, measure: np.ndarray) -> int:
    for person in choosing(batch):
        measure[person] = batch.responses[person, latest(batch)] + 1 if batch.counts[STEP] else 0
    return 0


class CategoryInformation(ByTable):
    """De Ayala's: information, times the probability of the category chosen on the previous item."""

    def promises(self, context: Context) -> Promise:
        return Promise.EVERYTHING

    def check(self, spec: TestSpec) -> None:
        if np.ptp(spec.bank.categories):
            raise SettingError(
                "selection.rule", "category-info needs items that all have the same categories."
            )

    def scorer(self, builder: TestBuilder, scores: np.ndarray) -> Step:
        items = builder.bank.items
        return Step(_score_by_category, builder.batch, items, workspace(items), scores)

    def install(self, builder: TestBuilder) -> None:
        measure = np.zeros(builder.width, np.uint32)
        builder.program.prepare.append(Step(_follow_the_response, builder.batch, measure))
        _install_search(builder, ranking(builder, 1 + int(builder.bank.categories.max())), measure)
