"""Items that share a form, and where their values lie in the one vector that EM improves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import kernel
from thetagrid.irt import curves
from thetagrid.irt.calibration.forms import Form, Kind
from thetagrid.irt.calibration.priors import GuessingPrior, normal_log_density
from thetagrid.irt.calibration.sums import dot
from thetagrid.irt.models import FAMILY_OF_MODEL, Items

_LEAST_PROBABILITY = 1e-200


class Tables(NamedTuple):
    """What follows from a block's values. All are by item first."""

    values: np.ndarray
    probability: np.ndarray  # by item, category and node
    logs: np.ndarray
    log_prior: np.ndarray


@dataclass(frozen=True)
class Block:
    model: str
    categories: int
    form: Form
    rows: np.ndarray  # the items' columns in the responses
    places: np.ndarray  # by item and value: positions in the vector
    slope_sd: float | None  # of a normal prior

    def keeping(self, kept: np.ndarray) -> Block:
        return replace(self, rows=self.rows[kept], places=self.places[kept])

    @cached_property
    def groups(self) -> np.ndarray:
        """By item: a number of its own, or 0 if it shares a value."""
        return (self.places[:, 0] + 1) * (not self.form.shared)

    @cached_property
    def shared_count(self) -> int:
        """How far into the vector its shared values reach."""
        return 1 + int(self.places[:, self.form.own :].max(initial=-1))

    @cached_property
    def _models(self) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(self.rows), FAMILY_OF_MODEL[self.model]), np.full(len(self.rows), self.categories)

    def items(self, values: np.ndarray) -> Items:
        return Items(*self._models, np.ascontiguousarray(self.form.parameters(values)))

    def tables(self, values: np.ndarray, theta: np.ndarray) -> Tables:
        probability = np.maximum(curves.probabilities(self.items(values), theta), _LEAST_PROBABILITY)
        log_prior = self.form.log_prior(values)
        if self.slope_sd:
            log_prior += normal_log_density(values[:, self.form.slopes], self.slope_sd).sum(axis=1)
        return Tables(values, probability, np.log(probability), log_prior)

    def resistance(self, values: np.ndarray) -> float:
        """The prior's, to stretching the slopes: see `Density.refit`."""
        return ((values[:, self.form.slopes] / self.slope_sd) ** 2).sum() if self.slope_sd else 0.0

    def systems(self, tables: Tables, counts: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Each item's expected information, then its gradient as a last column, were `counts` observed."""
        values, (items, width) = tables.values, tables.values.shape
        gradient, curvature = self.form.prior_derivatives(values)
        if self.slope_sd:
            gradient[:, self.form.slopes] -= values[:, self.form.slopes] / self.slope_sd**2
            curvature[:, self.form.slopes] += 1 / self.slope_sd**2
        scores = np.ascontiguousarray(self.form.scores(values, tables.probability, theta))
        systems = np.zeros((items, width, width + 1))
        _fill_systems(
            scores, tables.probability, counts, gradient, curvature, np.empty((2, len(theta))), systems
        )
        return systems


@kernel
def _fill_systems(
    scores: np.ndarray,
    probability: np.ndarray,
    counts: np.ndarray,
    prior_gradient: np.ndarray,
    prior_curvature: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    answers, weighted, (items, categories, nodes) = work[0], work[1], counts.shape
    for item in range(items):
        for node in range(nodes):
            answers[node] = 0.0
        for k in range(categories):
            for node in range(nodes):
                answers[node] += counts[item, k, node]
        system = out[item]
        for row in range(len(system)):
            system[row, row], system[row, -1] = prior_curvature[item, row], prior_gradient[item, row]
            for k in range(categories):
                system[row, -1] += dot(scores[item, row, k], counts[item, k])
                for node in range(nodes):
                    weighted[node] = scores[item, row, k, node] * (answers[node] * probability[item, k, node])
                for column in range(row + 1):
                    system[row, column] += dot(weighted, scores[item, column, k])
                    system[column, row] = system[row, column]


def lay_out(
    kinds: Sequence[Kind], guessing: GuessingPrior, slope_sd: float | None
) -> tuple[list[Block], int]:
    """The blocks, and the length of their vector. Shared values come first in it."""
    forms = {kind: kind.form(guessing) for kind in dict.fromkeys(kinds)}
    shared = sorted({name for form in forms.values() for name in form.shared})
    blocks, size = [], len(shared)
    for kind, form in forms.items():
        rows = np.flatnonzero([each == kind for each in kinds])
        places = np.empty((len(rows), form.width), dtype=np.int64)
        places[:, : form.own] = size + np.arange(len(rows) * form.own).reshape(len(rows), form.own)
        places[:, form.own :] = [shared.index(name) for name in form.shared]
        size += len(rows) * form.own
        blocks.append(
            Block(kind.model, len(kind.leaders), form, rows, places, None if form.shared else slope_sd)
        )
    return blocks, size
