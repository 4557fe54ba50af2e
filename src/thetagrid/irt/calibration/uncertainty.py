"""The covariance of the estimates, from observed information.

By Louis (1982) that is the information of complete data, less the posterior covariance of each
person's score.
"""

import functools
from collections.abc import Callable

import numpy as np
from threadpoolctl import ThreadpoolController
lazy from scipy import sparse

from thetagrid.irt.calibration.blocks import Block
from thetagrid.irt.calibration.em.cycles import Problem
from thetagrid.irt.calibration.em.maximisation import Evidence
from thetagrid.irt.calibration.person_scores import PersonScores
from thetagrid.irt.linking import Link, rescaled_parameters
from thetagrid.irt.models import MISSING

_PEOPLE_AT_ONCE = 1000
_NEGLIGIBLE_SHARE = 1e-4
_SPARSE = 0.1  # the share of items answered, below which sparse products are the faster
_DELTA = 1e-6
_VALUES_WORTH_THREADS = 1000
_thread_pools = functools.cache(ThreadpoolController)


def _jacobian(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """By item, output and value. Steps shrink with the value, so that c stays above 0."""
    columns = []
    for unit in np.eye(values.shape[1]):
        delta = _DELTA * np.clip(100 * np.abs(values * unit).sum(axis=1, keepdims=True), 1e-4, 1)
        columns.append((function(values + delta * unit) - function(values - delta * unit)) / (2 * delta))
    return np.stack(columns, axis=2)


def _complete_information(
    block: Block, vector: np.ndarray, counts: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    def gradient(values: np.ndarray) -> np.ndarray:
        return block.systems(block.tables(values, theta), counts, theta)[..., -1]

    hessian = _jacobian(gradient, vector[block.places])
    return -(hessian + hessian.transpose(0, 2, 1)) / 2


def _covariance(problem: Problem, vector: np.ndarray, evidence: list[Evidence]) -> np.ndarray:
    """Of the items' values, then the latent shape. Sampling weights make it a sandwich."""
    theta, people, shape = problem.nodes, len(problem.responses), slice(problem.shape_start, None)
    density = problem.density(vector)
    shape_scores = density.shape_scores(theta)
    information = np.zeros((len(vector), len(vector)))
    information[shape, shape] = people * (shape_scores * np.exp(density.log_weights)) @ shape_scores.T
    information[shape, shape] += np.eye(len(shape_scores))  # the prior's
    for block, _, counts in evidence:
        cells = block.places[:, :, None], block.places[:, None, :]
        np.add.at(information, cells, _complete_information(block, vector, counts, theta))
    scores = PersonScores(problem, evidence, density, shape_scores)
    negligible = _NEGLIGIBLE_SHARE * information.diagonal() / people
    is_weighted = bool(np.ptp(problem.weights))
    # of the score's variance over the information
    excess = np.zeros_like(information) if is_weighted else None
    for first in range(0, people, _PEOPLE_AT_ONCE):
        chosen = slice(first, first + _PEOPLE_AT_ONCE)
        terms, weights = scores.terms(chosen, negligible, is_weighted), problem.weights[chosen, None]
        if is_weighted:
            score = next(terms)
            excess += score.T @ (score * (weights**2 - weights))
            terms = map(np.sqrt(weights, dtype=np.float32).__mul__, terms)  # type: ignore[assignment]
        if (problem.responses[chosen] != MISSING).mean() > _SPARSE:
            for term in terms:
                information -= term.T @ term
        else:
            together = sparse.vstack([sparse.csr_array(term) for term in terms])
            information -= (together.T @ together).toarray()
    information[np.diag_indices_from(information)] += 1e-9  # for the values of dropped items
    inverse = np.linalg.inv(information)
    return inverse if excess is None else inverse + inverse @ excess @ inverse


def covariances(
    problem: Problem, vector: np.ndarray, evidence: list[Evidence]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Of each item's bank parameters, by the delta method; and of the population's mean and SD.

    They are NaN, or vast, where the data do not determine the item. Anchors have none, and set the scale.
    """
    # On small matrices BLAS's threads only wait for one another, at length if the machine is busy.
    with _thread_pools().limit(limits=1 if len(vector) < _VALUES_WORTH_THREADS else None):
        covariance = _covariance(problem, vector, evidence)
    anchored = next((block for block in problem.blocks if not block.form.own), None)
    scale, unit = (anchored.places[0], anchored.form.unit) if anchored else (np.zeros(0, dtype=int), 1.0)
    found = []
    for block in problem.blocks:

        def parameters(values: np.ndarray, block: Block = block) -> np.ndarray:
            if not anchored:
                return block.form.parameters(values)
            mean, sd = values[0, -2:] / unit
            return rescaled_parameters(block.items(values[:, :-2]), Link(sd, mean))

        places = np.hstack([block.places, np.tile(scale, (len(block.rows), 1))])
        jacobian = _jacobian(parameters, vector[places])
        own = covariance[places[:, :, None], places[:, None, :]]
        own[np.linalg.eigvalsh(own[:, : block.form.width, : block.form.width])[:, 0] <= 0] = np.nan
        found.append(jacobian @ own @ jacobian.transpose(0, 2, 1))
    return list(problem.by_item(found).values()), covariance[np.ix_(scale, scale)] / unit**2
