"""Each person's score, along the polynomials in θ that are orthonormal under their posterior.

A score is a smooth function of θ, so a few of these terms give its posterior covariance. They are float32,
whose rounding is far less than what the terms after them would add.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from thetagrid.compiled import kernel, unsigned
from thetagrid.compiled.simd import WIDTH, aligned_zeros, at_least, load, multiply_add, splat, store, where
from thetagrid.irt.calibration.em.cycles import Problem
from thetagrid.irt.calibration.em.expectation import Likelihoods, posterior_window
from thetagrid.irt.calibration.em.maximisation import Evidence
from thetagrid.irt.calibration.latent import Density

_HIGHEST_DEGREE = 12
_AT_ONCE = 4  # degrees
_SINGLES = 2 * WIDTH
_LEAST_WEIGHT = 1e-9
# The polynomials are in tanh(θ / this), which levels off as scores do.
_SOFT_LIMIT = 3.0


@kernel
def _posteriors(
    table: Likelihoods, responses: np.ndarray, work: np.ndarray, windows: np.ndarray, out: np.ndarray
) -> None:
    """`out` is by node and person. It is left alone outside each person's window."""
    for person in range(len(responses)):
        _, first, stop, mass, _ = posterior_window(table, responses[person], work)
        while work[first] < _LEAST_WEIGHT * mass:
            first += 1
        while work[stop - 1] < _LEAST_WEIGHT * mass:
            stop -= 1
        windows[person, 0], windows[person, 1], scale = first, stop, 1 / mass
        for node in range(unsigned(first), unsigned(stop)):
            out[node, person] = work[node] * scale


@kernel
def _recur(
    x: np.ndarray, posterior: np.ndarray, current: np.ndarray, former: np.ndarray, state: np.ndarray
) -> None:
    """Write the next polynomial in place of the former, and add up its square and x times that."""
    centre, back, square, moment = state[0], state[1], state[2], state[3]
    for node in range(len(x)):
        at, weight, now, before = x[node], posterior[node], current[node], former[node]
        for person in range(len(weight)):
            before[person] = following = (at - centre[person]) * now[person] - back[person] * before[person]
            square[person] += weight[person] * following * following
            moment[person] += weight[person] * following * following * at


@kernel
def _multiply(
    windows: np.ndarray, posterior: np.ndarray, polynomial: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> None:
    """`out` is by person and node."""
    for person in range(unsigned(len(out))):
        for node in range(unsigned(windows[person, 0]), unsigned(windows[person, 1])):
            out[person, node] = posterior[node, person] * polynomial[node, person] * scale[person]


def _polynomials(x: np.ndarray, posterior: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """By Stieltjes' recurrence, from degree 0. Each comes with the factors that make it orthonormal."""
    current, former = np.ones(posterior.shape), np.zeros(posterior.shape)
    centre, back, square, moment = state = np.zeros((4, posterior.shape[1]))
    centre[:], last, exists = x @ posterior, np.ones(len(centre)), np.ones(len(centre), bool)
    while True:
        yield current, exists / np.sqrt(last)
        state[2:] = 0
        _recur(x, posterior, current, former, state)
        # A posterior on few nodes has no more polynomials than nodes.
        exists &= square > 1e-14 * last
        now = np.where(exists, square, 1.0)
        current, former, centre[:], back[:], last = former, current, moment / now, exists * now / last, now


@kernel
def _project(
    weights: np.ndarray, windows: np.ndarray, answers: np.ndarray, scores: np.ndarray, out: np.ndarray
) -> None:
    """Sum each person's scores over the nodes, with four sets of `weights`, a vector of values at a time."""
    zero = splat(np.float32(0))
    for person in range(len(windows)):
        for part in range(len(scores)):
            given, start = load(answers[person], part * _SINGLES), part * _SINGLES
            for degree in range(_AT_ONCE):
                store(out[degree, person], start, zero)
            for k in range(scores.shape[1]):
                category, rows = splat(np.float32(k)), scores[part, k]
                chosen = at_least(given, category) & at_least(category, given)
                if not chosen:
                    continue
                a = b = c = d = zero
                for node in range(unsigned(windows[person, 0]), unsigned(windows[person, 1])):
                    score = load(rows[node], 0)
                    a = multiply_add(splat(weights[0, person, node]), score, a)
                    b = multiply_add(splat(weights[1, person, node]), score, b)
                    c = multiply_add(splat(weights[2, person, node]), score, c)
                    d = multiply_add(splat(weights[3, person, node]), score, d)
                for degree, sums in enumerate((a, b, c, d)):
                    store(out[degree, person], start, where(chosen, sums, load(out[degree, person], start)))


class PersonScores:
    """A value that items share has a further column for each of them, until those are added up."""

    def __init__(
        self, problem: Problem, evidence: list[Evidence], density: Density, shape_scores: np.ndarray
    ) -> None:
        theta = problem.nodes
        self._problem, self._size = problem, problem.shape_start + len(shape_scores)
        self._likelihoods = problem.likelihoods([tables for _, tables, _ in evidence], density)
        places = np.concatenate([block.places[:, block.form.own :].ravel() for block in problem.blocks])
        self._sharing = np.eye(places.max(initial=-1) + 1, dtype=np.float32)[places]  # by further column
        width = -(-(self._size + len(places)) // _SINGLES) * _SINGLES
        scores = np.zeros((width, problem.categories, len(theta)), np.float32)
        self._item, further = np.zeros(width, np.int64), self._size
        for block, tables, _ in evidence:
            columns = block.places.copy()
            shared = columns[:, block.form.own :]
            shared[:] = further + np.arange(shared.size).reshape(shared.shape)
            further += shared.size
            scores[columns, : block.categories] = block.form.scores(tables.values, tables.probability, theta)
            self._item[columns] = block.rows[:, None]
        scores[problem.shape_start : self._size, 0] = shape_scores
        self._scores = scores.reshape(-1, _SINGLES, *scores.shape[1:]).transpose(0, 2, 3, 1).copy()

    def terms(self, people: slice, negligible: np.ndarray, from_zero: bool) -> Iterator[np.ndarray]:
        """By person and value, for degree 1, 2, ... until no value's mean square is above `negligible`.

        That of degree 0, which comes first if asked for, is the score of the marginal likelihood.
        Later terms overwrite earlier ones.
        """
        problem, theta = self._problem, self._problem.nodes
        answers = problem.responses[people].take(self._item, axis=1).astype(np.float32)
        answers[:, problem.shape_start : self._size] = 0  # everybody has the shape's scores
        count = len(answers)
        posterior, windows = np.zeros((len(theta), count)), np.empty((count, 2), np.int64)
        responses = problem.bundles.responses[people]
        _posteriors(self._likelihoods, responses, aligned_zeros(len(theta)), windows, posterior)
        polynomials = _polynomials(np.tanh(theta / _SOFT_LIMIT), posterior)
        if not from_zero:
            next(polynomials)
        weights = np.zeros((_AT_ONCE, count, len(theta)), np.float32)
        out = np.empty((_AT_ONCE, *answers.shape), np.float32)
        for degrees in itertools.batched(range(1 - from_zero, _HIGHEST_DEGREE + 1), _AT_ONCE, strict=False):
            for of_degree in weights[: len(degrees)]:
                _multiply(windows, posterior, *next(polynomials), of_degree)
            _project(weights, windows, answers, self._scores, out)
            for degree, columns in zip(degrees, out, strict=False):
                term = columns[:, : self._size]
                further, shared = self._sharing.shape
                term[:, :shared] = columns[:, self._size : self._size + further] @ self._sharing
                yield term
                if degree and (np.einsum("nv,nv->v", term, term) <= negligible * count).all():
                    return
