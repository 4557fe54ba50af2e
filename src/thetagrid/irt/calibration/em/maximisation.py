"""The M-step for items: one step of Fisher scoring, shortened until it gains (Lange, 1995)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import kernel
from thetagrid.irt.calibration.blocks import Block, Tables
from thetagrid.irt.calibration.sums import dot, eliminate, solve

_LONGEST_STEP = 2.0
_MOST_HALVINGS = 30
_RIDGE = 1e-9
_ROUNDING = 1e-12


class Evidence(NamedTuple):
    block: Block
    tables: Tables
    counts: np.ndarray  # expected, by item, category and node


def maximise(vector: np.ndarray, evidence: Sequence[Evidence], theta: np.ndarray) -> np.ndarray:
    step = _scoring_step(len(vector), evidence, theta)
    # Items that share a value advance as one; the others each at their own pace.
    groups = np.zeros(len(vector), dtype=np.int64)
    for block, _, _ in evidence:
        groups[block.places] = block.groups[:, None]
    longest = np.full(len(vector) + 1, _LONGEST_STEP)
    np.maximum.at(longest, groups, np.abs(step))
    pace = _LONGEST_STEP / longest
    with np.errstate(all="ignore"):
        for _ in range(_MOST_HALVINGS):
            trial, gains = vector + pace[groups] * step, np.zeros(len(pace))
            for block, before, counts in evidence:
                after = block.tables(trial[block.places], theta)
                _add_gains(before, after, counts, block.form.valid(after.values), block.groups, gains)
            if (gained := gains >= 0).all():
                return trial
            pace[~gained] /= 2
    return np.where(gained[groups], trial, vector)


@kernel
def _add_gains(
    before: Tables, after: Tables, counts: np.ndarray, valid: np.ndarray, groups: np.ndarray, out: np.ndarray
) -> None:
    for item in range(len(counts)):
        former, latter = before.log_prior[item], after.log_prior[item]
        for k in range(counts.shape[1]):
            former += dot(counts[item, k], before.logs[item, k])
            latter += dot(counts[item, k], after.logs[item, k])
        out[groups[item]] += latter - former + _ROUNDING * abs(former) if valid[item] else -np.inf


def _scoring_step(size: int, evidence: Sequence[Evidence], theta: np.ndarray) -> np.ndarray:
    """Solve for the shared values through their Schur complement, then for each item's own."""
    count = max(block.shared_count for block, _, _ in evidence)
    systems = [block.systems(tables, counts, theta) for block, tables, counts in evidence]
    shared, step = _RIDGE * np.eye(count, count + 1), np.zeros(size)
    for (block, _, _), of_items in zip(evidence, systems, strict=True):
        _eliminate_own(of_items, block.places, block.form.own, shared)
    solve(shared)
    step[:count] = shared[:, -1]
    for (block, _, _), of_items in zip(evidence, systems, strict=True):
        _substitute(of_items, block.places, block.form.own, step)
    return step


@kernel
def _eliminate_own(systems: np.ndarray, places: np.ndarray, own: int, shared: np.ndarray) -> None:
    """Add what is left of each item's equations to those of the `shared` values."""
    for item, system in enumerate(systems):
        for value in range(len(system)):
            system[value, value] += _RIDGE * (1 + system[value, value])
        eliminate(system, own)
        for row in range(own, len(system)):
            for column in range(own, len(system)):
                shared[places[item, row], places[item, column]] += system[row, column]
            shared[places[item, row], -1] += system[row, -1]


@kernel
def _substitute(systems: np.ndarray, places: np.ndarray, own: int, step: np.ndarray) -> None:
    for item, system in enumerate(systems):
        for row in range(own):
            step[places[item, row]] = system[row, -1]
            for column in range(own, len(system)):
                step[places[item, row]] -= system[row, column] * step[places[item, column]]
