"""The covariance of the estimates, from observed information.

By Louis (1982) that is the information of complete data, less the posterior covariance of each
person's score. A score is a smooth function of θ, so its covariance is a short sum over the
polynomials that are orthonormal under that person's posterior.
"""

from collections.abc import Callable, Iterator

import numpy as np

from thetagrid.compiled import kernel
from thetagrid.compiled.simd import WIDTH, aligned, aligned_zeros, load, splat, total
from thetagrid.irt.calibration.em import Problem
from thetagrid.irt.calibration.expectation import Logs, posterior_window
from thetagrid.irt.calibration.maximisation import Evidence
from thetagrid.irt.models import MISSING

_PEOPLE_AT_ONCE = 1024
_HIGHEST_DEGREE = 12
_NEGLIGIBLE_SHARE = 1e-4
_DELTA = 1e-6


@kernel
def _posteriors(logs: Logs, responses: np.ndarray, windows: np.ndarray, out: np.ndarray) -> None:
    for person in range(len(responses)):
        first, stop, _ = posterior_window(logs, responses[person], out[person])
        windows[person, 0], windows[person, 1] = first, stop


@kernel
def _project(
    weights: np.ndarray,
    windows: np.ndarray,
    answers: np.ndarray,
    scores: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each person's score, summed over nodes with their own `weights`, to their row of `out`."""
    for item in range(len(places)):
        for person in range(len(weights)):
            answer = answers[item, person]
            if answer != MISSING:
                for value in range(places.shape[1]):
                    row, products = scores[item, value, answer], splat(0.0)
                    for start in range(windows[person, 0], windows[person, 1], WIDTH):
                        products = products + load(row, start) * load(weights[person], start)
                    out[places[item, value], person] += total(products)


def _jacobian(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """By item, output and value. Steps shrink with the value, so that c stays above 0."""
    columns = []
    for unit in np.eye(values.shape[1]):
        delta = _DELTA * np.clip(100 * np.abs(values * unit).sum(axis=1, keepdims=True), 1e-4, 1)
        columns.append((function(values + delta * unit) - function(values - delta * unit)) / (2 * delta))
    return np.stack(columns, axis=2)


def _complete_information(evidence: Evidence, vector: np.ndarray, theta: np.ndarray) -> np.ndarray:
    block, _, counts = evidence

    def gradient(values: np.ndarray) -> np.ndarray:
        return block.derivatives(values, block.probabilities(values, theta), counts, theta)[0]

    hessian = _jacobian(gradient, vector[block.places])
    return -(hessian + hessian.transpose(0, 2, 1)) / 2


def observed_information(problem: Problem, vector: np.ndarray) -> np.ndarray:
    """For the items' values, then for the latent shape."""
    theta, people, items = problem.nodes, len(problem.responses), problem.shape_start
    density = problem.density(vector)
    shape_scores = density.shape_scores(theta)
    information = np.zeros((len(vector), len(vector)))
    information[items:, items:] = people * (shape_scores * np.exp(density.log_weights)) @ shape_scores.T
    information[items:, items:] += np.eye(len(shape_scores))  # the prior's
    scores = []
    for evidence in problem.evidence(vector)[0]:
        block = evidence.block
        cells = block.places[:, :, None], block.places[:, None, :]
        np.add.at(information, cells, _complete_information(evidence, vector, theta))
        scores.append(aligned(block.form.scores(vector[block.places], evidence.probability, theta)))
    complete = information.diagonal().copy()
    logs = problem.tabulate(vector)[1]
    for first in range(0, people, _PEOPLE_AT_ONCE):
        responses = problem.responses[first : first + _PEOPLE_AT_ONCE]
        posterior, windows = (
            aligned_zeros(len(responses), len(theta)),
            np.empty((len(responses), 2), np.int64),
        )
        _posteriors(logs, responses, windows, posterior)
        answers = [np.ascontiguousarray(responses[:, block.rows].T) for block in problem.blocks]
        for weights in _weighted_polynomials(posterior, aligned(theta)):
            term = np.zeros((len(information), len(responses)))
            for block, given, table in zip(problem.blocks, answers, scores, strict=True):
                _project(weights, windows, given, table, block.places, term)
            term[items:] = shape_scores @ weights[:, : len(theta)].T
            lost = term @ term.T
            information -= lost
            if (lost.diagonal() <= _NEGLIGIBLE_SHARE * complete * len(responses) / people).all():
                break
    return information


def _weighted_polynomials(posterior: np.ndarray, theta: np.ndarray) -> Iterator[np.ndarray]:
    """Each posterior times its orthonormal polynomial of degree 1, 2, ... (Stieltjes' recurrence)."""
    former, current, norm = np.zeros(1), np.ones_like(posterior), np.zeros(1)
    for _ in range(_HIGHEST_DEGREE):
        centre = np.einsum("nq,nq,q->n", posterior * current, current, theta)[:, None]
        following = (theta - centre) * current - norm * former
        norm = np.sqrt(np.einsum("nq,nq->n", posterior * following, following))[:, None]
        # A posterior on few nodes has no more polynomials than nodes.
        former, current = current, following / np.where(norm > 1e-6, norm, np.inf)
        yield posterior * current


def covariances(problem: Problem, vector: np.ndarray) -> list[np.ndarray]:
    """The covariance of each item's bank parameters, by the delta method.

    They are NaN, or vast, where the data do not determine the item.
    """
    information = observed_information(problem, vector)
    information[np.diag_indices_from(information)] += 1e-9  # for the values of dropped items
    inverse = np.linalg.inv(information)
    found = []
    for block in problem.blocks:
        jacobian = _jacobian(block.form.parameters, vector[block.places])
        own = inverse[block.places[:, :, None], block.places[:, None, :]]
        own[np.linalg.eigvalsh(own)[:, 0] <= 0] = np.nan
        found.append(jacobian @ own @ jacobian.transpose(0, 2, 1))
    return list(problem.by_item(found).values())
