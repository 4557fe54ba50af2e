"""A test's bank as an estimate: the true items are answered by a sample, calibrated and linked."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from thetagrid.errors import ThetagridError
from thetagrid.formats.banks.keys import key_categories
from thetagrid.formats.limits import BYTES_ALWAYS_FREE, free_memory
from thetagrid.irt import linking
from thetagrid.irt.bank import Bank
from thetagrid.irt.calibration import priors
from thetagrid.irt.calibration.coding import NO_KEY, Answers, recode
from thetagrid.irt.calibration.fit import Fit, Method, calibrate
from thetagrid.irt.calibration.forms import RASCH_FAMILY
from thetagrid.irt.models import MISSING
from thetagrid.simulation.examinees.simulated import POPULATIONS, Examinees
from thetagrid.simulation.examinees.sources import AnyExaminees, ReplayedExaminees
from thetagrid.simulation.responses.truth import ItemPool, end_categories
from thetagrid.simulation.settings import Number, Proportion, SettingError, Settings

_NEAREST_MODEL = {"4PL": "3PL", "OGIVE": "GRM"}
_MOST_ANSWERS = 1_000_000_000
_DECIMALS_IN_A_TIE = 8

Model = Literal["nrm", "1pl", "2pl", "3pl", "grm", "gpcm", "pcm", "rsm"]


class Sample(NamedTuple):
    theta: np.ndarray
    choices: np.ndarray  # by person and true item


def simulated(sample: Examinees) -> Examinees:
    if isinstance(sample, ReplayedExaminees):
        raise ValueError("is simulated. To calibrate recorded answers, use `thetagrid calibrate`.")
    return sample


def _valid_prior(text: str) -> str:
    priors.guessing_prior(text)
    return "".join(text.lower().split())


class Calibration(Settings):
    """The test uses parameters estimated from a sample. `[bank]` is the truth behind all responses."""

    model: Annotated[Model, BeforeValidator(lambda name: str(name).lower())] | None = None
    """The model to fit; each item's own unless stated. The 1PL to 3PL score by the bank's `key`."""
    key: Literal["bank", "steepest"] = "bank"
    """With `steepest`, an item that has no key takes the category that rises most with θ."""
    sample: Annotated[AnyExaminees, AfterValidator(simulated)] = POPULATIONS["normal"]()
    """Who is sampled, with the keys of `[examinees]`."""
    with_examinees: bool = False
    """The examinees join the sample, and give the test the responses that they gave here."""
    answered: Proportion = 1.0
    """The chance that someone in the sample is administered an item."""
    link: Literal["abilities", "stocking-lord", "mean-sigma", "none"] = "abilities"
    """How estimates reach the true scale: by the sample's true abilities, or by the true items."""
    latent: Literal["normal", "estimated"] = "normal"
    """The distribution of θ that the fit assumes."""
    guessing_prior: Annotated[str, AfterValidator(_valid_prior)] = priors.DEFAULT_GUESSING_PRIOR
    """On the 3PL's c: `beta(A,B)`, `logit-normal(MEAN,SD)` or `none`."""
    slope_prior: Annotated[Number, Field(ge=0.01, le=1000)] | None = None
    """The SD of a normal prior on slopes."""
    once: bool = False
    """Keep the first replication's estimates for all, in place of calibrating anew in each."""

    def models(self, truth: Bank) -> list[str]:
        return [self.model.upper() if self.model else _NEAREST_MODEL.get(own, own) for own in truth.models]

    def _can_tie(self, truth: Bank) -> bool:
        """Rasch items with equal scores have equal estimates, but for last digits that must not count."""
        return not set(self.models(truth)).isdisjoint(RASCH_FAMILY)

    def fixes_with(self, truth: Bank) -> set[str]:
        keys = self.keys(truth)
        is_miskeyed = np.where(keys == NO_KEY, 1, keys) != end_categories(truth.items)[1]
        applies = {
            "tied estimates": self._can_tie(truth),
            "miskeyed items": (is_miskeyed & (np.array(self.models(truth)) == "3PL")).any(),
        }
        return {name for name in applies if applies[name]}

    def keys(self, truth: Bank) -> np.ndarray:
        keys = key_categories(truth)
        if self.key == "steepest":
            for item in np.flatnonzero(keys == NO_KEY).tolist():
                keys[item] = _places(truth, item).argmax()
        return keys

    def check(self, truth: Bank, people: int, truth_varies: bool) -> None:
        if self.once and truth_varies:
            raise SettingError("calibration.once", "cannot hold, because each replication has its own bank.")
        if people * len(truth) > _MOST_ANSWERS:
            raise SettingError("calibration.sample", f"would give more than {_MOST_ANSWERS:,} answers.")
        unkeyed = (self.keys(truth) == NO_KEY) & (truth.categories > 2)
        if self.model and self.model.endswith("pl") and unkeyed.any():
            raise SettingError(
                "calibration.model",
                f"the {self.model.upper()} scores right or wrong, and item '{truth.ids[unkeyed.argmax()]}' "
                "has no key. Give the bank a 'key' column, or say calibration.key = \"steepest\".",
            )

    def bytes_to_fit(self, truth: Bank, people: int) -> float:
        """Roughly. `benchmarks/trials/memory.py` measures it."""
        categories = int(truth.categories.max())
        return people * (70.0 + 6 * len(truth)) + len(truth) * categories * (40_000 + 1000 * categories)

    def require_memory(self, truth: Bank, people: int) -> None:
        needed = self.bytes_to_fit(truth, people)
        if needed > BYTES_ALWAYS_FREE and needed > (free := free_memory()):
            raise SettingError(
                "calibration",
                f"{people:,} people and {len(truth):,} items need about {needed / 1e6:,.0f} MB of memory, "
                f"and {free / 1e6:,.0f} MB are free. Use a smaller sample or bank, or a larger machine.",
            )

    def pool(self, truth: Bank, sample: Sample, replication: int) -> tuple[ItemPool, np.ndarray]:
        """The items that could be estimated, and their rows in `truth`."""
        if np.ptp(sample.theta) == 0:
            raise SettingError("calibration.sample", "needs people of different abilities.")
        known, keys = ItemPool.known(truth), self.keys(truth)
        choices = sample.choices
        method = Method(self.guessing_prior, self.slope_prior, self.latent == "estimated")
        try:
            fit = calibrate(
                Answers(truth.ids, choices, truth.categories, keys), self.models(truth), method, False
            )
            kept, keys = known.take(fit.rows), keys[fit.rows]
            bank, scored_as = _with_every_option(fit, kept.bank)
            right = np.where(keys == NO_KEY, NO_KEY, scored_as[np.arange(len(keys)), keys])
            responses = recode(choices[:, fit.rows], scored_as)
            link = self._link(
                linking.Anchors(bank, right), linking.Anchors(kept.bank, keys), responses, sample
            )
        except ThetagridError as error:
            raise SettingError("calibration", f"in replication {replication}, {error}") from None
        labels = {name: column for name, column in kept.bank.labels.items() if name != "options"}
        if "key" in labels:
            labels["key"] = tuple("" if key == NO_KEY else str(key) for key in right.tolist())
        bank = replace(linking.rescaled(bank, link), labels=labels)
        if self._can_tie(truth):
            bank = replace(bank, parameters=bank.parameters.round(_DECIMALS_IN_A_TIE))
        return ItemPool(bank, kept.truth._replace(scored_as=scored_as)), fit.rows

    def _link(
        self, source: linking.Anchors, target: linking.Anchors, responses: np.ndarray, sample: Sample
    ) -> linking.Link:
        if self.link == "none":
            return linking.Link(1.0, 0.0)
        if self.link == "abilities":
            return linking.to_abilities(source.bank, responses, sample.theta)
        return linking.find_link(source, target, self.link)


def _places(truth: Bank, item: int) -> np.ndarray:
    """Numbers that order an item's categories on θ."""
    count = truth.categories[item]
    return truth.row(item)[:count] if truth.models[item] == "NRM" else np.arange(count)


def _with_every_option(fit: Fit, truth: Bank) -> tuple[Bank, np.ndarray]:
    """The estimates, and the category that each true one is scored as.

    An option that nobody in the sample chose is scored as the one next to it on θ. A nominal item keeps it
    as a category, with that option's slope and half a person's share of its probability.
    """
    coding, rows = fit.coding[fit.rows], [fit.bank.row(item).tolist() for item in range(len(truth))]
    scored_as = np.maximum(coding, 0)
    for item, count in enumerate(truth.categories.tolist()):
        unchosen, places = coding[item, :count] == MISSING, _places(truth, item)
        if not unchosen.any():
            continue
        nearest = np.where(unchosen, np.inf, np.abs(places - places[:, None])).argmin(axis=1)
        categories = coding[item, np.where(unchosen, nearest, np.arange(count))]
        if fit.bank.models[item] == "NRM":
            slopes, intercepts = np.reshape(rows[item], (2, -1))[:, categories]
            people = np.maximum(fit.tallies[fit.rows[item], :count], 0.5)
            intercepts += np.log(people / np.bincount(categories, people)[categories])
            rows[item], categories = [*slopes, *intercepts], np.arange(count)
        scored_as[item, :count] = categories
    return Bank.of(fit.bank.ids, fit.bank.models, rows), scored_as


def with_stand_ins(pool: ItemPool, rows: np.ndarray, truth: Bank) -> ItemPool:
    """`pool` holds these `rows` of `truth`. In each other item's place goes a copy of one that lies near it.

    So every replication's bank has the same ids and labels, and none holds a failed estimate.
    """
    if len(rows) == len(truth):
        return pool
    location = truth.peak_information()[1]
    lost = np.setdiff1d(np.arange(len(truth)), rows)
    sources = np.searchsorted(rows, np.arange(len(truth)))
    sources[lost] = [np.abs(location[rows] - location[item]).argmin() for item in lost]
    filled = pool.take(sources)
    keys = {name: column for name, column in filled.bank.labels.items() if name == "key"}
    labels = {name: truth.labels[name] for name in filled.bank.labels} | keys
    counter = ItemPool.known(truth).truth.counter
    return ItemPool(
        replace(filled.bank, ids=truth.ids, labels=labels),
        filled.truth._replace(counter=counter),
        true_rows=rows[sources],
    )
