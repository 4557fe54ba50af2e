"""A bank of items, and what can be asked of it."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from thetagrid.irt import curves
from thetagrid.irt.models import FAMILIES, FAMILY_OF_MODEL, LOGISTIC, NOMINAL, Items

# The labels that hold the population's mean and variance, where the program that wrote the bank saved them.
LATENT = ("latent_mean", "latent_variance")


@dataclass(frozen=True, eq=False)
class Bank:
    """Items on the logistic metric (D = 1).

    A row of `parameters` is `a, b, c, d` for the 1PL to 4PL; every slope, then every intercept, for the
    NRM; and `a`, then the thresholds or steps, for the other models. Short rows end in zeros.
    `labels` holds every other column as text, such as `content`, with "" where an item has no value.
    """

    ids: tuple[str, ...]
    models: tuple[str, ...]
    categories: np.ndarray
    parameters: np.ndarray
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    numbered: bool = False  # the ids are only the numbers of a file's rows

    @classmethod
    def of(
        cls,
        ids: Sequence[str],
        models: Sequence[str],
        parameters: Sequence[Sequence[float] | np.ndarray] | np.ndarray,
        labels: Mapping[str, Sequence[str]] | None = None,
    ) -> Bank:
        """From one unpadded row of parameters to an item. The row's length gives the categories."""
        widths = np.array([len(row) for row in parameters], dtype=int)
        family = np.array([FAMILY_OF_MODEL[model] for model in models])
        padded = np.zeros((len(widths), widths.max(initial=0)))
        padded[np.arange(padded.shape[1]) < widths[:, None]] = np.concatenate([[], *parameters])
        categories = np.select([family == LOGISTIC, family == NOMINAL], [2, widths // 2], widths)
        columns = {name: tuple(values) for name, values in (labels or {}).items()}
        return cls(tuple(ids), tuple(models), categories, padded, columns)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Bank of {len(self)} items: {', '.join(dict.fromkeys(self.models))}>"

    @cached_property
    def items(self) -> Items:
        return Items(
            np.array([FAMILY_OF_MODEL[model] for model in self.models], dtype=np.int64),
            np.array(self.categories, dtype=np.int64),
            np.array(self.parameters, dtype=float, order="C"),
        )

    @property
    def latent(self) -> tuple[float, float] | None:
        """The mean and SD of θ in the population that the items were calibrated on, if the bank says."""
        means, variances = (set(self.labels.get(name, ())) for name in LATENT)
        if len(means) == len(variances) == 1 and "" not in means | variances:
            return float(means.pop()), float(variances.pop()) ** 0.5
        return None

    def with_latent(self, mean: float, sd: float) -> Bank:
        moments = ((repr(float(value)),) * len(self) for value in (mean, sd**2))
        return replace(self, labels={**self.labels, **dict(zip(LATENT, moments, strict=True))})

    def row(self, item: int) -> np.ndarray:
        """One item's parameters, without padding."""
        categories = self.categories[item]
        width = {LOGISTIC: 4, NOMINAL: 2 * categories}.get(self.items.family[item], categories)
        return self.parameters[item, :width]

    @cached_property
    def digest(self) -> str:
        """Identifies the items and their parameters, whatever file they came from."""
        text = json.dumps([self.ids, self.items.family.tolist(), self.items.categories.tolist()])
        numbers = np.concatenate([self.row(item) for item in range(len(self))]) + 0.0  # -0.0 is 0.0
        return hashlib.sha256(text.encode() + numbers.astype("<f8").tobytes()).hexdigest()

    def take(self, rows: Sequence[int] | np.ndarray) -> Bank:
        """The items at these positions."""

        def pick(column: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(column[row] for row in rows)

        labels = {name: pick(column) for name, column in self.labels.items()}
        ids, models, categories = pick(self.ids), pick(self.models), self.categories[rows]
        return replace(
            self,
            ids=ids,
            models=models,
            categories=categories,
            parameters=self.parameters[rows],
            labels=labels,
        )

    def joined(self, other: Bank) -> Bank:
        """These items, then the other's. A label that only one of the two has is empty in the other."""
        both, names = (self, other), {**self.labels, **other.labels}
        rows = [bank.row(item) for bank in both for item in range(len(bank))]
        labels = {
            name: [cell for bank in both for cell in bank.labels.get(name, [""] * len(bank))]
            for name in names
        }
        return Bank.of(self.ids + other.ids, self.models + other.models, rows, labels)

    def shifted(self, shift: np.ndarray) -> Bank:
        """With each item moved along θ."""
        parameters, columns = self.parameters.copy(), np.arange(self.parameters.shape[1])
        is_nominal = self.items.family == NOMINAL
        parameters += shift[:, None] * (
            ~is_nominal[:, None] & (columns > 0) & (columns < self.categories[:, None])
        )
        for item in np.flatnonzero(is_nominal).tolist():
            slopes, intercepts = parameters[item, : 2 * self.categories[item]].reshape(2, -1)
            intercepts -= slopes * shift[item]
        return replace(self, parameters=parameters)

    def probabilities(self, theta: ArrayLike) -> np.ndarray:
        """By item, category and θ. Categories that an item lacks have probability 0."""
        return curves.probabilities(self.items, np.ravel(theta))

    def information(self, theta: ArrayLike) -> np.ndarray:
        """Fisher information by item and θ."""
        return curves.information(self.items, np.ravel(theta))

    def category_information(self, theta: ArrayLike) -> np.ndarray:
        """Bock's share of an item's information that falls to each category, I·P_k."""
        return self.information(theta)[:, None, :] * self.probabilities(theta)

    def crossings(self) -> np.ndarray:
        """The θ at which categories k and k + 1 are equally likely, by item and k; NaN if nowhere."""
        return _by_family(self.items, lambda family: family.crossings)

    def peak_information(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's highest information, and the θ where it lies.

        Information can have several peaks, so the search zooms in from every transition between categories.
        """
        centres = _by_family(self.items, lambda family: lambda *of: family.transitions(*of)[0])
        slopes = _by_family(self.items, lambda family: lambda *of: family.transitions(*of)[1])
        reach = np.where(np.isnan(centres), 0.0, 4 / np.maximum(np.abs(slopes), 1e-9))
        centres = np.nan_to_num(centres)
        offsets = np.linspace(-1, 1, 33)
        for _ in range(7):
            theta = centres[..., None] + reach[..., None] * offsets
            values = curves.information(self.items, theta.reshape(len(self), -1)).reshape(theta.shape)
            centres = np.take_along_axis(theta, values.argmax(axis=2)[..., None], axis=2)[..., 0]
            reach = reach * (offsets[1] - offsets[0])
        peaks = values.max(axis=2)
        return peaks.max(axis=1), centres[np.arange(len(self)), peaks.argmax(axis=1)]

    def steepness(self) -> np.ndarray:
        return steepness(self.items)

    def slope(self) -> np.ndarray:
        """The parameter a; for the NRM, the range of the slopes."""
        return np.where(self.items.family == NOMINAL, self.steepness(), self.parameters[:, 0])

    def difficulty(self) -> np.ndarray:
        """The parameter b, or the mean of the thresholds or steps; for the NRM, where information peaks."""
        steps = np.where(self.items.family == LOGISTIC, 1, self.categories - 1)[:, None]
        locations = self.parameters[:, 1:]
        difficulty = np.where(np.arange(locations.shape[1]) < steps, locations / steps, 0).sum(axis=1)
        if len(nominal := np.flatnonzero(self.items.family == NOMINAL)):
            difficulty[nominal] = self.take(nominal).peak_information()[1]
        return difficulty

    def listed(self, column: str) -> list[list[str]]:
        """Each item's values in a text column that may list several, separated by `|`."""
        cells = self.labels.get(column, ("",) * len(self))
        return [[value.strip() for value in cell.split("|") if value.strip()] for cell in cells]

    def enemy_pairs(self) -> np.ndarray:
        """Sorted rows of two items' positions, the lower first, of which one lists the other as an enemy."""
        row_of = {id: row for row, id in enumerate(self.ids)}
        pairs = {
            (min(row, row_of[id]), max(row, row_of[id]))
            for row, ids in enumerate(self.listed("enemies"))
            for id in ids
            if row_of.get(id, row) != row
        }
        return np.array(sorted(pairs), dtype=np.int64).reshape(-1, 2)

    def information_bend(self) -> np.ndarray:
        """How far below 0, and how far above, the second derivative of each item's log information can be."""
        return _by_family(self.items, lambda family: family.information_bend)


def steepness(items: Items) -> np.ndarray:
    """The fastest rate at which the log odds of an item's categories change with θ."""
    return _by_family(items, lambda family: family.steepness)[:, 0]


def _by_family(items: Items, formula_of: Callable[[ModuleType], Callable[..., np.ndarray]]) -> np.ndarray:
    """Apply each family's formula to its items. One row to an item, with NaN where there is no value."""
    family, categories, parameters = items
    kinds, parts = categories * len(FAMILIES) + family, []
    for kind in np.bincount(kinds).nonzero()[0].tolist():
        rows, (count, code) = (kinds == kind).nonzero()[0], divmod(kind, len(FAMILIES))
        with np.errstate(all="ignore"):
            values = formula_of(FAMILIES[code])(parameters[rows], count)
        parts.append((rows, values.reshape(len(rows), -1)))
    table = np.full((len(family), max(values.shape[1] for _, values in parts)), np.nan)
    for rows, values in parts:
        table[rows, : values.shape[1]] = np.where(np.isfinite(values), values, np.nan)
    return table
