"""The E-step (Bock and Aitkin, 1981): expected counts of answers by item, category and node."""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, kernel
from thetagrid.compiled.simd import WIDTH, aligned, aligned_zeros, load, store
from thetagrid.irt.eap import scaled_posterior
from thetagrid.irt.models import MISSING

# A peak midway between coarse nodes of the accurate grid stands a million times above them.
_NEGLIGIBLE = 1e-13


class Expectation(NamedTuple):
    counts: np.ndarray  # by item, category and node
    people: np.ndarray  # by node
    log_likelihood: float


class Logs(NamedTuple):
    """Log weights, and log probabilities by item, category and node: on every node, and on every eighth."""

    weights: np.ndarray
    probability: np.ndarray
    coarse_weights: np.ndarray
    coarse_probability: np.ndarray
    coarse_posterior: np.ndarray  # room to work

    @classmethod
    def of(cls, weights: np.ndarray, probability: np.ndarray) -> "Logs":
        """`probability` is aligned."""
        coarse = weights[::WIDTH].copy()
        return cls(
            weights, probability, coarse, aligned(probability[..., ::WIDTH]), aligned_zeros(len(coarse))
        )


@inline
def _span(values: np.ndarray, least: float) -> tuple[int, int]:
    first, last = 0, len(values) - 1
    while values[first] < least:
        first += 1
    while values[last] < least:
        last -= 1
    return first, last + 1


@inline
def posterior_window(logs: Logs, answers: np.ndarray, out: np.ndarray) -> tuple[int, int, float]:
    """Write one person's posterior where it has mass. Returns that range of `out`, and log P(answers).

    On a long test the range is a small part of the grid, so a pass over the coarse nodes finds it first.
    """
    scaled_posterior(logs.coarse_weights, logs.coarse_probability, answers, logs.coarse_posterior)
    first, stop = _span(logs.coarse_posterior[: len(logs.coarse_weights)], _NEGLIGIBLE)
    first, stop = max(first - 1, 0) * WIDTH, stop * WIDTH
    weights, window = logs.weights[first:stop], out[first:stop]
    highest = scaled_posterior(weights, logs.probability[:, :, first:stop], answers, window)
    mass = 0.0
    for node in range(len(weights)):
        mass += window[node]
    scale = 1.0 / mass
    for node in range(len(weights)):
        window[node] *= scale
    return first, stop, highest + math.log(mass)


@inline
def _add(posterior: np.ndarray, first: int, stop: int, row: np.ndarray) -> None:
    for start in range(first, stop, WIDTH):
        store(row, start, load(row, start) + load(posterior, start))


@kernel
def _count(logs: Logs, responses: np.ndarray, rows: np.ndarray, counts: np.ndarray) -> float:
    posterior, people = rows[0], rows[1]
    log_likelihood = 0.0
    for person in range(len(responses)):
        answers = responses[person]
        first, stop, log_marginal = posterior_window(logs, answers, posterior)
        log_likelihood += log_marginal
        _add(posterior, first, stop, people)
        for item in range(len(answers)):
            if answers[item] != MISSING:
                _add(posterior, first, stop, counts[item, answers[item]])
    return log_likelihood


def expect(responses: np.ndarray, logs: Logs) -> Expectation:
    nodes = len(logs.weights)
    rows, counts = aligned_zeros(2, nodes), aligned_zeros(*logs.probability.shape)
    log_likelihood = _count(logs, responses, rows, counts)
    return Expectation(counts[..., :nodes], rows[1, :nodes], log_likelihood)
