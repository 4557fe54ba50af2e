"""A whole calibration: screen the items, estimate them, and say what became of each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thetagrid.errors import InputError, ThetagridError, on_command_line, some
from thetagrid.irt.bank import Bank
from thetagrid.irt.calibration import latent, priors
from thetagrid.irt.calibration.blocks import lay_out
from thetagrid.irt.calibration.coding import (
    NO_KEY,
    Anchors,
    Answers,
    Status,
    estimable_coding,
    recode,
    right_or_wrong,
    tally,
    tie_rare_options,
)
from thetagrid.irt.calibration.em.cycles import Problem, Solution, solve
from thetagrid.irt.calibration.em.maximisation import Evidence
from thetagrid.irt.calibration.forms import RASCH_FAMILY, Anchored, Kind
from thetagrid.irt.calibration.start import starting_values
from thetagrid.irt.calibration.uncertainty import covariances
from thetagrid.irt.linking import Link, rescaled
from thetagrid.irt.models import MISSING
from thetagrid.irt.scoring.grid import Grid

_MOST_NAMED = 40
# The information matrix then takes half a gigabyte.
_MOST_PARAMETERS_WITH_ERRORS = 8000


@dataclass(frozen=True)
class Method:
    guessing_prior: str = priors.DEFAULT_GUESSING_PRIOR
    slope_sd: float | None = None  # of a normal prior on slopes, centred on 0
    estimate_latent: bool = False
    max_cycles: int = 1000


@dataclass(frozen=True)
class Fit:
    """`bank` holds the estimated items alone, on the anchors' scale, or else with θ's mean 0 and SD 1."""

    bank: Bank
    rows: np.ndarray  # the position of each of the bank's items among those given
    status: list[Status]  # for every item given, as are `tallies` and `coding`
    tallies: np.ndarray  # by item and option
    coding: np.ndarray  # each option's category, or MISSING
    leaders: list[tuple[int, ...]]  # by bank item and category: the category whose slope it takes
    own_parameters: list[int]  # by bank item: how many were estimated for it alone
    covariances: list[np.ndarray]  # of each item's parameters; empty unless asked for
    latent: Grid
    population: Link  # its SD and mean
    population_errors: np.ndarray  # of the mean and the SD; empty unless they were estimated and asked for
    log_likelihood: float
    log_prior: float
    free_parameters: int
    cycles: int
    with_anchors: Bank  # `bank`, then the anchors
    responses: np.ndarray  # to those, as categories


def calibrate(
    answers: Answers,
    models: Sequence[str],
    method: Method | None = None,
    standard_errors: bool = True,
    anchors: Anchors | None = None,
) -> Fit:
    """Marginal maximum likelihood estimates, or posterior modes where there is a prior.

    With `anchors`, the population's mean and SD are estimated too (Kim, 2006).
    """
    tallies = tally(answers.choices, int(answers.options.max(initial=1)))
    coding = estimable_coding(answers, models, tallies)
    tried = np.flatnonzero(coding.max(axis=1) > 0)
    if not (len(tried) or anchors):
        raise InputError("no item can be calibrated: on each, everyone has the same score.")
    keys = np.where(answers.keys == NO_KEY, NO_KEY, coding[np.arange(len(coding)), answers.keys])[tried]
    kinds = [Kind(models[item], tuple(range(coding[item].max() + 1))) for item in tried.tolist()]
    responses = recode(answers.choices.take(tried, axis=1), coding[tried])
    if anchors:
        kinds += _anchored_kinds(anchors.bank)
        keys = np.pad(keys, (0, len(anchors.bank)), constant_values=NO_KEY)
        responses = np.hstack([responses, anchors.categories])
    weights = np.ones(len(responses)) if answers.weights is None else answers.weights / answers.weights.mean()
    problem, solution = _estimate(responses, weights, kinds, keys, method or Method(), standard_errors)
    if max(solution.failures, default=-1) >= len(tried):
        raise ThetagridError(
            "the population's mean and SD on the anchors' scale did not converge. Use more anchors."
        )

    status = [Status.CONSTANT if row.any() else Status.UNANSWERED for row in tallies]
    for position, item in enumerate(tried.tolist()):
        status[item] = solution.failures.get(position, Status.ESTIMATED)
    failed = tried[sorted(solution.failures)]
    coding[failed] = MISSING
    if not _identified(problem):
        raise ThetagridError(_failure([answers.ids[item] for item in failed], solution.cycles))

    vector, final = solution.vector, solution.last
    if (
        _population(problem, vector).slope < 0
        if anchors
        else _points_down(final.evidence, problem.nodes, keys)
    ):
        vector = problem.reflected(vector)
        final = problem.cycle(vector)
    population = _population(problem, vector)
    parameters = {at: row for at, row in problem.parameters(vector).items() if at < len(tried)}
    rows, kept = tried[list(parameters)], [*parameters, *range(len(tried), len(kinds))]
    bank = Bank.of([answers.ids[i] for i in rows], [models[i] for i in rows], [*parameters.values()])
    bank = rescaled(bank, population)
    of_items, of_population = (
        covariances(problem, vector, final.evidence) if standard_errors else ([], np.eye(0))
    )
    own = problem.by_item([np.full(len(block.rows), block.form.own) for block in problem.blocks])
    return Fit(
        bank,
        rows,
        status,
        tallies,
        coding,
        [kinds[position].leaders for position in parameters],
        [int(own[position]) for position in parameters],
        of_items[: len(rows)],
        Grid(population.intercept + population.slope * problem.nodes, problem.density(vector).log_weights),
        population,
        np.sqrt(np.abs(of_population.diagonal())),
        final.log_likelihood,
        final.log_prior,
        _item_parameters(problem) + len(vector[problem.shape_start :]),
        solution.cycles,
        bank.joined(anchors.bank) if anchors else bank,
        responses.take(kept, axis=1) if solution.failures else responses,
    )


def _anchored_kinds(bank: Bank) -> list[Kind]:
    """One kind for the anchors of each model and number of categories."""
    slopes = bank.parameters[np.isin(bank.models, RASCH_FAMILY), 0]
    slopes = slopes if len(slopes) else bank.slope()  # other programs' files do not name the model
    rasch_slope = float(slopes[0]) if slopes[0] > 0 and np.allclose(slopes, slopes[0], 1e-4) else None
    shapes = list(zip(bank.models, bank.categories.tolist(), strict=True))
    kinds = {}
    for model, categories in dict.fromkeys(shapes):
        alike = bank.take([row for row, shape in enumerate(shapes) if shape == (model, categories)])
        kinds[model, categories] = Kind(model, tuple(range(categories)), Anchored(alike.items, rasch_slope))
    return [kinds[shape] for shape in shapes]


def _population(problem: Problem, vector: np.ndarray) -> Link:
    for block in (block for block in problem.blocks if not block.form.own):
        mean, sd = (vector[block.places[0]] / block.form.unit).tolist()
        return Link(sd, mean)
    return Link(1.0, 0.0)


def _estimate(
    responses: np.ndarray,
    weights: np.ndarray,
    kinds: list[Kind],
    keys: np.ndarray,
    method: Method,
    standard_errors: bool,
) -> tuple[Problem, Solution]:
    """Where a nominal item diverges through rare options, tie their slopes in `kinds` and start again."""
    prior = priors.guessing_prior(method.guessing_prior)
    tallies = tally(responses, max(len(kind.leaders) for kind in kinds))
    while True:
        blocks, size = lay_out(kinds, prior, method.slope_sd)
        problem = Problem(responses.copy(), weights, blocks, size)
        if not _identified(problem):
            raise InputError(
                f"too few items to calibrate: {len(kinds)} with varying answers, "
                f"and no one answered more than {problem.most_answers}."
            )
        if standard_errors and size > _MOST_PARAMETERS_WITH_ERRORS:
            remedy = "--no-standard-errors" if on_command_line.get() else "standard_errors=False"
            raise InputError(
                f"standard errors are computed for at most {_MOST_PARAMETERS_WITH_ERRORS:,} parameters. "
                f"Say {remedy}."
            )
        values = starting_values(responses, tallies, keys, blocks, size)
        solution = solve(
            problem, np.append(values, latent.first_shape(method.estimate_latent)), method.max_cycles
        )
        before = kinds.copy()
        for block in (block for block in blocks if block.model == "NRM" and block.form.own):
            slopes = block.form.parameters(solution.vector[block.places])[:, : block.categories]
            for item, row in zip(block.rows, slopes, strict=True):
                if item in solution.failures:
                    leaders = tie_rare_options(row, tallies[item], keys[item], kinds[item].leaders)
                    kinds[item] = Kind("NRM", leaders)
        if kinds == before:
            return problem, solution


def _item_parameters(problem: Problem) -> int:
    return len({place for block in problem.blocks for place in block.places.ravel().tolist()})


def _identified(problem: Problem) -> bool:
    """Whether the answer patterns have room for the parameters. It is necessary, not sufficient."""
    patterns = math.prod(block.categories ** len(block.rows) for block in problem.blocks)
    return problem.most_answers > 1 and _item_parameters(problem) < patterns > 1


def _failure(items: list[str], cycles: int) -> str:
    names = some(items, _MOST_NAMED)
    return (
        f"the calibration did not converge in {cycles} cycles, and too few items are left without {names}. "
        "More people, more cycles or a prior on slopes may help."
    )


def _points_down(evidence: list[Evidence], theta: np.ndarray, keys: np.ndarray) -> bool:
    """Whether right answers and high scores go with low θ. Reflecting θ changes no likelihood.

    The order of a nominal item's options counts only if nothing else does.
    """
    informed = arbitrary = 0.0
    for block, _, counts in evidence:
        key = keys[block.rows]
        keyed = (key != NO_KEY) & (block.model == "NRM")
        ranks = np.linspace(0, 1, block.categories)
        scores = np.where(keyed[:, None], right_or_wrong(key, block.categories), ranks)
        scores = scores - np.average(scores, axis=1, weights=counts.sum(axis=2), keepdims=True)
        agreement = np.einsum("ik,ikq,q->i", scores, counts, theta)
        informed += agreement[keyed | (block.model != "NRM")].sum()
        arbitrary += agreement.sum()
    return bool((informed or arbitrary) < 0)
