"""The EM algorithm, accelerated in two ways.

Each cycle ends by standardising θ (parameter expansion: Liu, Rubin and Wu, 1998). Plain EM finds the
origin and unit of a long test very slowly. Anderson (1965) mixing then extrapolates from recent cycles.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from thetagrid.irt import curves
from thetagrid.irt.calibration import latent
from thetagrid.irt.calibration.blocks import Block, Tables
from thetagrid.irt.calibration.coding import Status
from thetagrid.irt.calibration.em.bundles import Bundles
from thetagrid.irt.calibration.em.expectation import Likelihoods, expect
from thetagrid.irt.calibration.em.maximisation import Evidence, maximise
from thetagrid.irt.calibration.em.mixing import Mixer
from thetagrid.irt.calibration.forms import Form
from thetagrid.irt.models import MISSING

_TOLERANCE = 1e-6
_STEEPEST_SLOPE = 20.0
_LARGEST_VALUE = 200.0
_FARTHEST = 1000.0
_REACH = 6.0
_FEWEST_NODES, _MOST_NODES = 61, 801
_SPACING_IN_SDS = 1.3
_NOBODY = 1e-10
_TOLERATED_LOSS = 1e-4


def _size(table: np.ndarray) -> np.ndarray:
    return np.abs(table).max(axis=1)


def _nodes(count: int) -> np.ndarray:
    return np.linspace(-_REACH, _REACH, count)


@functools.cache
def _normal(nodes: int) -> latent.Density:
    return latent.Density(latent.first_shape(estimated=False), _nodes(nodes))


class Cycle(NamedTuple):
    improved: np.ndarray
    log_likelihood: float  # of the vector that the cycle began with
    log_prior: float
    evidence: list[Evidence]

    @property
    def objective(self) -> float:
        return self.log_likelihood + self.log_prior


@dataclass
class Problem:
    """The data and their model. The vector holds the blocks' values, then the latent shape."""

    responses: np.ndarray
    weights: np.ndarray  # by person, with the mean 1
    blocks: list[Block]
    shape_start: int
    nodes: np.ndarray = field(default_factory=lambda: _nodes(_FEWEST_NODES))

    def __post_init__(self) -> None:
        self.most_answers = int((self.responses != MISSING).sum(axis=1).max())
        self._bundle()

    def _bundle(self) -> None:
        self.bundles = Bundles.of(self.responses, self.categories)

    def density(self, vector: np.ndarray) -> latent.Density:
        if len(shape := vector[self.shape_start :]):
            return latent.Density(shape, self.nodes)
        return _normal(len(self.nodes))

    @property
    def categories(self) -> int:
        return max(block.categories for block in self.blocks)

    def likelihoods(self, tables: Sequence[Tables], density: latent.Density) -> Likelihoods:
        """Of the bundles. Items in no block count for nothing."""
        logs = np.zeros((self.responses.shape[1], self.categories, len(self.nodes)))
        for block, of_block in zip(self.blocks, tables, strict=True):
            logs[block.rows, : block.categories] = of_block.logs
        return Likelihoods.of(density.log_weights, self.bundles.summed(logs))

    def cycle(self, vector: np.ndarray) -> Cycle:
        density = self.density(vector)
        tables = [block.tables(vector[block.places], self.nodes) for block in self.blocks]
        likelihoods = self.likelihoods(tables, density)
        counts, people, log_likelihood = expect(self.bundles.responses, likelihoods, self.weights)
        counts = self.bundles.shared_out(counts, (self.responses.shape[1], self.categories, len(self.nodes)))
        counts *= people > _NOBODY
        evidence = [
            Evidence(block, of_block, counts[block.rows, : block.categories])
            for block, of_block in zip(self.blocks, tables, strict=True)
        ]
        improved = maximise(vector, evidence, self.nodes)
        resistance = sum(block.resistance(improved[block.places]) for block in self.blocks)
        mean, sd, improved[self.shape_start :] = density.refit(people, resistance)
        log_prior = sum(of_block.log_prior.sum() for of_block in tables) + latent.log_prior(density.shape)
        return Cycle(self.standardised(improved, mean, sd), log_likelihood, float(log_prior), evidence)

    def parameters(self, vector: np.ndarray) -> dict[int, np.ndarray]:
        """Each item's row for a bank."""
        return self.by_item([block.form.parameters(vector[block.places]) for block in self.blocks])

    def by_item(self, tables: list[np.ndarray]) -> dict[int, np.ndarray]:
        """The rows of one table to a block, in the items' order."""
        items = np.concatenate([block.rows for block in self.blocks])
        rows = [row for table in tables for row in table]
        return {int(items[position]): rows[position] for position in items.argsort()}

    def standardised(self, vector: np.ndarray, mean: float, sd: float) -> np.ndarray:
        moved = vector.copy()
        for block in self.blocks:
            moved[block.places] = block.form.standardised(vector[block.places], mean, sd)
        return moved

    def reflected(self, vector: np.ndarray) -> np.ndarray:
        values, shape = np.split(self.standardised(vector, 0.0, -1.0), [self.shape_start])
        return np.append(values, shape[::-1])

    def refine(self, vector: np.ndarray) -> bool:
        """Add nodes if the narrowest posterior needs them."""
        information = np.vstack(
            [curves.information(b.items(vector[b.places]), self.nodes) for b in self.blocks]
        )
        precision = 1 + np.sort(information, axis=0)[-self.most_answers :].sum(axis=0).max()
        needed = min(2 * _REACH * math.sqrt(precision) / _SPACING_IN_SDS + 1, _MOST_NODES)
        if needed <= len(self.nodes):
            return False
        self.nodes = _nodes(2 * math.ceil(0.55 * needed) + 1)
        return True

    def drop(self, items: np.ndarray) -> None:
        blocks = (block.keeping(~np.isin(block.rows, items)) for block in self.blocks)
        self.blocks = [block for block in blocks if len(block.rows)]
        self.responses[:, items] = MISSING
        if self.blocks:
            self._bundle()

    def _items(self, test: Callable[[Form, np.ndarray], np.ndarray], vector: np.ndarray) -> np.ndarray:
        return np.concatenate([block.rows[test(block.form, vector[block.places])] for block in self.blocks])

    def runaways(self, vector: np.ndarray) -> np.ndarray:
        """Items on their way to an infinite slope or intercept."""
        return self._items(
            lambda form, values: (
                (form.sharpest_step(values) > _STEEPEST_SLOPE) | (_size(values) > _LARGEST_VALUE)
            ),
            vector,
        )

    def flat(self, vector: np.ndarray, farthest: float) -> np.ndarray:
        """Items whose slope is so near 0 that they have no location."""
        return self._items(
            lambda form, values: (_size(form.parameters(values)) > farthest) & bool(form.own), vector
        )

    def restless(self, change: np.ndarray) -> np.ndarray:
        """The items that move most."""
        return self._items(lambda _, moves: _size(moves) >= change[: self.shape_start].max() / 10, change)

    def valid(self, vector: np.ndarray) -> bool:
        return all(block.form.valid(vector[block.places]).all() for block in self.blocks)


def _stranded(evidence: Evidence) -> np.ndarray:
    """Runaways that came to rest beyond the nodes, where nothing moves them. A miskeyed 3PL item can."""
    block, tables, _ = evidence
    is_level = np.ptp(tables.probability, axis=2).max(axis=1) < _TOLERANCE
    return block.rows[is_level & (block.form.sharpest_step(tables.values) > 1) & bool(block.form.own)]


class Solution(NamedTuple):
    vector: np.ndarray
    last: Cycle  # the one that began with `vector`
    cycles: int
    failures: dict[int, Status]


def solve(problem: Problem, vector: np.ndarray, max_cycles: int) -> Solution:
    """Cycle until no value moves. Items that prevent it are dropped from `problem`.

    After `max_cycles` the items that move most go, and the others have as many cycles again.
    """
    failures: dict[int, Status] = {}
    mixer, last, cycles, overtime = Mixer(len(vector)), problem.cycle(vector), 1, False
    while True:
        change = np.abs(last.improved - vector)
        settled = change.max() < _TOLERANCE
        failed, cause = problem.runaways(last.improved), Status.DIVERGED
        if settled:
            failed = np.concatenate([failed, *map(_stranded, last.evidence)])
        if not len(failed):
            # A slope may pass through 0 on its way, so until the end only an exact collapse counts.
            failed, cause = problem.flat(last.improved, _FARTHEST if settled else 1e15), Status.FLAT
        if not (len(failed) or settled) and cycles >= max_cycles * (1 + overtime):
            failed, cause = problem.restless(np.ones_like(change) if overtime else change), Status.UNCONVERGED
            overtime = True
        if len(failed):
            failures |= dict.fromkeys(failed.tolist(), cause)
            problem.drop(failed)
            if not problem.blocks:
                return Solution(vector, last, cycles, failures)
            mixer = Mixer(len(vector))
        elif (settled or cycles % 4 == 0) and problem.refine(last.improved):
            mixer = Mixer(len(vector))
        elif settled:
            return Solution(vector, last, cycles, failures)
        vector, last, spent = _advance(problem, mixer, vector, last)
        cycles += spent


def _advance(
    problem: Problem, mixer: Mixer, vector: np.ndarray, last: Cycle
) -> tuple[np.ndarray, Cycle, int]:
    """The next vector, its cycle, and the cycles spent. A leap that loses gives way to a plain step."""
    spent = 1
    if (leap := mixer.leap(vector, last.improved)).any():
        if problem.valid(proposal := last.improved + leap):
            cycle = problem.cycle(proposal)
            if cycle.objective >= last.objective - _TOLERATED_LOSS:
                return proposal, cycle, spent
            spent += 1
        mixer.keep_last_only()
    return last.improved, problem.cycle(last.improved), spent
