"""The E-step (Bock and Aitkin, 1981): expected counts of answers by item, category and node."""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, kernel
from thetagrid.compiled.simd import WIDTH, aligned_zeros, load, store
from thetagrid.irt.eap import scaled_posterior
from thetagrid.irt.models import MISSING

_NEGLIGIBLE = 1e-13


class Expectation(NamedTuple):
    counts: np.ndarray  # by item, category and node
    people: np.ndarray  # by node
    log_likelihood: float


@inline
def posterior_window(
    log_weights: np.ndarray, log_probability: np.ndarray, answers: np.ndarray, out: np.ndarray
) -> tuple[int, int, float]:
    """Write one person's posterior. Returns the whole vectors that hold its mass, and log P(answers)."""
    highest = scaled_posterior(log_weights, log_probability, answers, out)
    first, last = 0, len(log_weights) - 1
    while out[first] < _NEGLIGIBLE:
        first += 1
    while out[last] < _NEGLIGIBLE:
        last -= 1
    mass = 0.0
    for node in range(first, last + 1):
        mass += out[node]
    scale = 1.0 / mass
    for node in range(len(out)):
        out[node] = out[node] * scale if first <= node <= last else 0.0
    return first - first % WIDTH, last + 1, highest + math.log(mass)


@inline
def _add(posterior: np.ndarray, first: int, stop: int, row: np.ndarray) -> None:
    for start in range(first, stop, WIDTH):
        store(row, start, load(row, start) + load(posterior, start))


@kernel
def _count(
    log_weights: np.ndarray,
    log_probability: np.ndarray,
    responses: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
) -> float:
    posterior, people = rows[0], rows[1]
    log_likelihood = 0.0
    for person in range(len(responses)):
        answers = responses[person]
        first, stop, log_marginal = posterior_window(log_weights, log_probability, answers, posterior)
        log_likelihood += log_marginal
        _add(posterior, first, stop, people)
        for item in range(len(answers)):
            if answers[item] != MISSING:
                _add(posterior, first, stop, counts[item, answers[item]])
    return log_likelihood


def expect(responses: np.ndarray, log_weights: np.ndarray, log_probability: np.ndarray) -> Expectation:
    """`log_probability` is aligned, by item, category and node."""
    nodes = len(log_weights)
    rows, counts = aligned_zeros(2, nodes), aligned_zeros(*log_probability.shape)
    log_likelihood = _count(log_weights, log_probability, responses, rows, counts)
    return Expectation(counts[..., :nodes], rows[1, :nodes], log_likelihood)
