"""From the options that people chose to the categories that a model can estimate."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from thetagrid.compiled import kernel
from thetagrid.irt.bank import Bank
from thetagrid.irt.models import FAMILY_OF_MODEL, LOGISTIC, MISSING

NO_KEY = -1
_RARE = 0.05
_FAR_APART = 5.0


class Status(StrEnum):
    """What became of an item."""

    ESTIMATED = "estimated"
    ANCHOR = "anchor"
    UNANSWERED = "unanswered"
    CONSTANT = "no variation"
    FLAT = "flat"
    DIVERGED = "diverged"
    UNCONVERGED = "not converged"


class Answers(NamedTuple):
    """`choices` holds an option's position, or `MISSING`, by person and item."""

    ids: Sequence[str]
    choices: np.ndarray
    options: np.ndarray  # how many each item offers
    keys: np.ndarray  # the right option, or NO_KEY
    weights: np.ndarray | None = None  # sampling weights, by person


class Anchors(NamedTuple):
    """Items whose parameters are held fixed, and the same people's responses to them."""

    bank: Bank
    categories: np.ndarray


# In the tables of these two kernels, MISSING finds a spare last column.
@kernel
def _count(choices: np.ndarray, out: np.ndarray) -> None:
    for row in choices:
        for item in range(len(row)):
            out[item, row[item]] += 1


@kernel
def _look_up(coding: np.ndarray, choices: np.ndarray) -> None:
    for row in choices:
        for item in range(len(row)):
            row[item] = coding[item, row[item]]


def tally(choices: np.ndarray, options: int) -> np.ndarray:
    """How many chose each option, by item and option."""
    counts = np.zeros((choices.shape[1], options + 1), np.int64)
    _count(np.require(choices, np.int8, ["C", "W"]), counts)
    return counts[:, :-1]


def recode(choices: np.ndarray, coding: np.ndarray) -> np.ndarray:
    """`coding` gives the category of each item's options."""
    with_missing = np.full((len(coding), coding.shape[1] + 1), MISSING, np.int8)
    with_missing[:, :-1], categories = coding, np.array(choices, np.int8, order="C")
    _look_up(with_missing, categories)
    return categories


def right_or_wrong(keys: np.ndarray, options: int) -> np.ndarray:
    return (np.arange(options) == keys[:, None]).astype(np.int8)


def estimable_coding(answers: Answers, models: Sequence[str], tallies: np.ndarray) -> np.ndarray:
    """The category of each item's options. It is `MISSING` where the data allow no estimate.

    A logistic item with a key is right or wrong. Elsewhere each chosen option is a category.
    Rating scale items share their steps, so one may keep a category that only others' answers reach.
    """
    chosen = tallies > 0
    kept = chosen.copy()
    on_scale = np.array(models, str) == "RSM"
    for count in np.unique(answers.options[on_scale]):
        peers = on_scale & (answers.options == count)
        kept[peers] = chosen[peers].any(axis=0)
    coding = np.where(kept, kept.cumsum(axis=1) - 1, MISSING)
    keyed = np.array([FAMILY_OF_MODEL[model] == LOGISTIC for model in models], bool) & (
        answers.keys != NO_KEY
    )
    coding[keyed] = right_or_wrong(answers.keys[keyed], tallies.shape[1])
    lowest = np.where(chosen, coding, tallies.shape[1]).min(axis=1)
    coding[np.where(chosen, coding, MISSING).max(axis=1) <= lowest] = MISSING
    return coding.astype(np.int8)


def tie_rare_options(
    slopes: np.ndarray, tallies: np.ndarray, key: int, leaders: tuple[int, ...]
) -> tuple[int, ...]:
    """New `leaders` for a nominal item whose slopes have run apart, if rare options are at fault.

    An option that only the very weakest or strongest chose has no finite slope. It takes that of the
    nearest wrong option, which scores it as though the two were one.
    """
    ordered = np.sort(slopes)
    astray = slopes > ordered[np.diff(ordered).argmax()]
    share = tallies[: len(slopes)][astray].sum() / tallies.sum()
    astray = astray if share < 0.5 else ~astray
    others = [k for k in sorted(set(leaders)) if not astray[k]]
    if np.diff(ordered).max() < _FAR_APART or min(share, 1 - share) > _RARE:
        return leaders
    if len(others) < 2 or (key != NO_KEY and astray[key]):
        return leaders
    nearest = min((k for k in others if k != key), key=lambda k: abs(slopes[k] - slopes[astray][0]))
    return tuple(np.where(astray, nearest, leaders).tolist())
