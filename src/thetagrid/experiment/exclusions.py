"""Leaving conditions out of the full cross."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thetagrid.errors import InputError, suggest
from thetagrid.experiment.factors import Factor
from thetagrid.simulation.settings import SettingError


def included(factors: Sequence[Factor], exclusions: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Whether each condition is run. An exclusion names a level, or a list of them, for some factors."""
    kept = np.ones([len(factor.labels) for factor in factors], dtype=bool)
    for number, exclusion in enumerate(exclusions, 1):
        try:
            kept[_matches(factors, exclusion)] = False
        except InputError as error:
            raise SettingError(f"exclude[{number}]", str(error)) from None
    if not kept.any():
        raise SettingError("exclude", "leaves no condition to run.")
    return kept.ravel()


def _matches(factors: Sequence[Factor], exclusion: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
    names = [factor.name for factor in factors]
    for name in exclusion.keys() - names:
        raise InputError(f"'{name}' is not a factor. {suggest(name, names)}")
    chosen = []
    for factor in factors:
        levels = exclusion.get(factor.name, factor.labels.tolist())
        chosen.append([factor.level(level) for level in (levels if isinstance(levels, list) else [levels])])
    return np.ix_(*chosen)
