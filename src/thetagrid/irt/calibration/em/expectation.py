"""The E-step (Bock and Aitkin, 1981): expected counts of answers by item, category and node.

Tables here have a row for each item and category, and a person is the list of rows that they answered.
"""

import math
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import inline, kernel, unsigned
from thetagrid.compiled.simd import WIDTH, aligned_zeros, exp, highest, load, maximum, splat, store, total
from thetagrid.irt.models import MISSING

# Logs of a posterior over its peak. One below the first is left out; one below the second is raised to it.
_NEGLIGIBLE, _LOWEST = -25.0, -48.0
_LEAST_LOG_PRODUCT = -700.0


class Expectation(NamedTuple):
    counts: np.ndarray  # by item, category and node
    people: np.ndarray  # by node
    log_likelihood: float


class Likelihoods(NamedTuple):
    """By row and node, with the nodes' weights as the last row; and room to work.

    A short test has probabilities, to be multiplied. Where that could underflow, the rows hold logs.
    """

    fine: np.ndarray
    coarse: np.ndarray  # every eighth node's logs; no rows on a short test
    categories: int
    nodes: int
    rows: np.ndarray

    @classmethod
    def of(cls, log_weights: np.ndarray, logs: np.ndarray) -> Likelihoods:
        """`logs` is by item, category and node."""
        items, categories, nodes = logs.shape
        fine = aligned_zeros(items * categories + 1, nodes)
        fine[:-1, :nodes], fine[-1, :nodes], fine[-1, nodes:] = logs.reshape(-1, nodes), log_weights, -np.inf
        if logs.min(axis=(1, 2)).sum() + log_weights.min() > _LEAST_LOG_PRODUCT:
            _exponentiate(fine)
            fine[-1, nodes:], coarse = 0.0, fine[:0]
        else:
            coarse, count = aligned_zeros(len(fine), fine.shape[1] // WIDTH), fine.shape[1] // WIDTH
            coarse[:, :count], coarse[-1, count:] = fine[:, ::WIDTH], -np.inf
        return cls(fine, coarse, categories, nodes, np.empty(items + 1, np.uint64))


@kernel
def _exponentiate(table: np.ndarray) -> None:
    for row in table:
        for start in range(0, len(row), WIDTH):
            store(row, start, exp(load(row, start)))


@inline
def _sum_rows(rows: np.ndarray, table: np.ndarray, first: int, stop: int, out: np.ndarray) -> float:
    """Write the sum of a person's rows. Returns its highest value."""
    tops, count = splat(-np.inf), len(rows)
    for start in range(first, stop, WIDTH):
        # Two sums, so that each addition need not wait for the last.
        even, odd = splat(0.0), load(table[rows[count - 1]], start) if count % 2 else splat(0.0)
        for pair in range(unsigned(count // 2)):
            even = even + load(table[rows[unsigned(2 * pair)]], start)
            odd = odd + load(table[rows[unsigned(2 * pair + 1)]], start)
        store(out, start, even + odd)
        tops = maximum(tops, even + odd)
    return highest(tops)


@inline
def _from_logs(table: Likelihoods, rows: np.ndarray, out: np.ndarray) -> tuple[int, int, float, float]:
    """On a long test the posterior covers a small part of the grid, which the coarse nodes find first."""
    least = _sum_rows(rows, table.coarse, 0, table.coarse.shape[1], out) + _NEGLIGIBLE
    first, last = 0, len(out) // WIDTH - 1
    while out[first] < least:
        first += 1
    while out[last] < least:
        last -= 1
    first, stop = max(first - 1, 0) * WIDTH, (last + 1) * WIDTH
    peak, weights = _sum_rows(rows, table.fine, first, stop, out), splat(0.0)
    for start in range(first, stop, WIDTH):
        store(out, start, exp(maximum(load(out, start) + splat(-peak), splat(_LOWEST))))
        weights = weights + load(out, start)
    return first, stop, total(weights), peak


@inline
def _from_probabilities(
    table: Likelihoods, rows: np.ndarray, out: np.ndarray
) -> tuple[int, int, float, float]:
    weights = splat(0.0)
    for start in range(0, len(out), WIDTH):
        product = splat(1.0)
        for row in rows:
            product = product * load(table.fine[row], start)
        store(out, start, product)
        weights = weights + product
    return 0, len(out), total(weights), 0.0


@inline
def posterior_window(
    table: Likelihoods, answers: np.ndarray, out: np.ndarray
) -> tuple[int, int, int, float, float]:
    """List a person's rows in `table.rows`, and write a multiple of their posterior where it has mass.

    Returns the count of rows, that range of `out`, its sum, and log P(answers).
    """
    count = 0
    for item in range(len(answers)):
        table.rows[unsigned(count)] = item * table.categories + answers[item]
        count += answers[item] != MISSING
    table.rows[count] = len(table.fine) - 1
    rows = table.rows[: count + 1]
    first, stop, mass, log_scale = (
        _from_logs(table, rows, out) if len(table.coarse) else _from_probabilities(table, rows, out)
    )
    return len(rows), first, stop, mass, log_scale + math.log(mass)


@kernel
def _count(
    table: Likelihoods,
    responses: np.ndarray,
    case_weights: np.ndarray,
    posterior: np.ndarray,
    counts: np.ndarray,
) -> float:
    log_likelihood = 0.0
    for person in range(len(responses)):
        count, first, stop, mass, log_marginal = posterior_window(table, responses[person], posterior)
        log_likelihood += case_weights[person] * log_marginal
        scale = splat(case_weights[person] / mass)
        for start in range(first, stop, WIDTH):
            weights = load(posterior, start) * scale
            for place in range(unsigned(count)):
                row = counts[table.rows[place]]
                store(row, start, load(row, start) + weights)
    return log_likelihood


def expect(responses: np.ndarray, table: Likelihoods, case_weights: np.ndarray) -> Expectation:
    counts, nodes = aligned_zeros(*table.fine.shape), table.nodes
    log_likelihood = _count(table, responses, case_weights, aligned_zeros(nodes), counts)
    return Expectation(
        counts[:-1, :nodes].reshape(-1, table.categories, nodes), counts[-1, :nodes], log_likelihood
    )
