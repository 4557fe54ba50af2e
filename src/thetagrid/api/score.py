"""Abilities from recorded responses."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thetagrid.errors import InputError, suggest
from thetagrid.formats import limits
from thetagrid.formats.banks import read_bank
from thetagrid.formats.responses import read_responses
from thetagrid.formats.source import TableLike
from thetagrid.irt import modes
from thetagrid.irt.bank import Bank
from thetagrid.irt.eap import eap
from thetagrid.irt.grid import MOST_NODES, Grid, NormalPrior, Prior, UniformPrior, accurate_grid, even_grid
from thetagrid.irt.models import MISSING

_ESTIMATORS = ("eap", *modes.ESTIMATORS)
_PRIORS = ("normal", "uniform")
_RULES = ("trapezoid", "rectangle")
_GRID_FIELDS = ("low", "high", "points", "rule")
_DEFAULT_RANGE = (-4.0, 4.0)
_FARTHEST = 1000.0
# Up to this many answers, the grid, and so a person's score, does not depend on who else is in the file.
_USUAL_ANSWERS = 300
_BYTES_PER_TABULATED_VALUE = 32


def score(
    bank: TableLike | Bank,
    responses: TableLike,
    estimator: str = "eap",
    *,
    prior: str | None = None,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    grid: Sequence[Any] | Mapping[str, Any] | None = None,
    range: Sequence[Any] | None = None,
    missing: Sequence[str] = (),
    coding: str | None = None,
    D: float | None = None,
    layout: str | None = None,
    model: str | None = None,
) -> pd.DataFrame:
    """Each person's ability and its standard error: the columns `person`, `theta` and `se`.

    `estimator` is "eap", "map", "ml" or "wle". EAP and MAP take a `prior`: "normal", by default N(0, 1), or
    "uniform" over `range`. MAP, ML and WLE search `range`, by default (-4, 4). EAP integrates accurately
    unless `grid` states `(low, high, points)`, with "trapezoid" or "rectangle" as an optional fourth.
    The remaining arguments are those of `read_responses` and `read_bank`.
    """
    estimator = _one_of(estimator, _ESTIMATORS, "estimator")
    bounds = _interval(range, "range") if range is not None else _DEFAULT_RANGE
    belief = _prior(prior, prior_mean, prior_sd, bounds)
    if estimator in ("ml", "wle") and (prior, prior_mean, prior_sd) != (None, None, None):
        raise InputError(f"{estimator} takes no prior. Use --estimator eap or map.")
    if estimator != "eap" and grid is not None:
        raise InputError(f"{estimator} takes no grid. Bound it with --range.")
    if estimator == "eap" and range is not None and isinstance(belief, NormalPrior):
        raise InputError("eap is not bounded by a range. State a --grid, or say --prior uniform.")
    nodes = _stated_grid(grid, belief) if grid is not None else None
    items = read_bank(bank, D=D, layout=layout, model=model)
    persons, categories = read_responses(responses, items, missing=missing, coding=coding)
    answered = categories != MISSING
    counts, used = np.count_nonzero(answered, axis=1), np.flatnonzero(answered.any(axis=0))
    if silent := np.count_nonzero(counts == 0):
        logging.getLogger("thetagrid").warning(f"{silent:,} of {len(persons):,} persons answered no item.")
    if estimator == "eap" and nodes is None:
        nodes = accurate_grid(items, belief, max(int(counts.max()), _USUAL_ANSWERS))
    if 0 < len(used) < len(items):
        items, categories = items.take(used), categories[:, used]
    if nodes is None:
        theta, se = modes.modes(items, categories, modes.objective(items, estimator, belief, *bounds))
    else:
        values = len(items) * int(items.categories.max()) * len(nodes.nodes)
        limits.require_memory("scoring", values * _BYTES_PER_TABULATED_VALUE)
        theta, se = eap(items, categories, nodes)
    return pd.DataFrame({"person": persons, "theta": theta, "se": se})


def _one_of(name: str, choices: Sequence[str], what: str) -> str:
    if str(name).strip().lower() not in choices:
        raise InputError(f"there is no {what} '{name}'. {suggest(name, choices)}")
    return name.strip().lower()


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _interval(ends: Sequence[Any], what: str) -> tuple[float, float]:
    low, high = map(_number, ends) if len(ends) == 2 else (math.nan, math.nan)
    if not -_FARTHEST <= low < high <= _FARTHEST:
        raise InputError(f"the {what} needs a low end and then a higher one, both within ±{_FARTHEST:g}.")
    return low, high


def _prior(name: str | None, mean: float | None, sd: float | None, bounds: tuple[float, float]) -> Prior:
    if _one_of(name or "normal", _PRIORS, "prior") == "uniform":
        if (mean, sd) != (None, None):
            raise InputError("a uniform prior takes no mean or SD. State its ends with --range.")
        return UniformPrior(*bounds)
    mean, sd = 0.0 if mean is None else float(mean), 1.0 if sd is None else float(sd)
    if not (abs(mean) <= _FARTHEST and 1 / _FARTHEST <= sd <= _FARTHEST):
        raise InputError(f"the prior needs a finite mean, and an SD from {1 / _FARTHEST} to {_FARTHEST:g}.")
    return NormalPrior(mean, sd)


def _stated_grid(grid: Sequence[Any] | Mapping[str, Any], prior: Prior) -> Grid:
    fields = dict(grid) if isinstance(grid, Mapping) else dict(zip(_GRID_FIELDS, grid, strict=False))
    if len(grid) > len(fields) or {*fields, "rule"} != set(_GRID_FIELDS):
        raise InputError("a grid is LOW,HIGH,POINTS and optionally a rule, as in -4,4,61,trapezoid.")
    points = _number(fields["points"])
    if not (points.is_integer() and 2 <= points <= MOST_NODES):
        raise InputError(f"a grid has from 2 to {MOST_NODES:,} points, not {fields['points']}.")
    rule = _one_of(fields.get("rule", _RULES[0]), _RULES, "rule")
    return even_grid(prior, *_interval((fields["low"], fields["high"]), "grid"), int(points), rule)
