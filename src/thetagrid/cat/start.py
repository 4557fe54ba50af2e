"""How a test begins: the first θ, and items given before selection takes over."""

from typing import Self

import numpy as np
from pydantic import model_validator

from thetagrid.cat.lanes import CHOOSING, STEP, Lanes, choosing, fresh_key, has
from thetagrid.cat.rig import Groups, ItemIds, Outline, Rig, Rule
from thetagrid.cat.selection.criterion import priority
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.simulation import streams
from thetagrid.simulation.distributions import AnyDistribution, Constant, Normal
from thetagrid.simulation.examinees import abilities_identity, abilities_of
from thetagrid.simulation.inputs import Inputs
from thetagrid.simulation.settings import Count, Positive, SettingError


@inline
def _give_listed(lanes: Lanes, items: np.ndarray) -> int:
    if lanes.counts[STEP] < len(items):
        item, kept = items[lanes.counts[STEP]], 0
        for lane in choosing(lanes):
            lanes.choice[lane], lanes.choosing[kept] = item, lane
            kept += has(lanes.blocked[lane], item)
        lanes.counts[CHOOSING] = kept
    return 0


@inline
def _pick_at_random(lanes: Lanes, groups: Groups, count: int) -> int:
    """Overrules the selection rule's pick, among the items that it could have picked."""
    if lanes.counts[STEP] < count:
        for lane in choosing(lanes):
            key, highest = fresh_key(lanes, lane), 0.0
            for item in range(len(groups.of_item)):
                drawn = streams.uniform(key, item + 2)
                if (
                    drawn > highest
                    and not has(lanes.blocked[lane], item)
                    and priority(groups, lane, item) > 0.0
                ):
                    lanes.choice[lane], highest = item, drawn
    return 0


class Start(Rule):
    """The starting θ decides the first item only; the prior stays as it is."""

    theta: AnyDistribution | None = None
    """A number, or a distribution to draw from. The prior's mean unless stated."""
    file: str | None = None
    """A table with each examinee's starting `theta`."""
    error_sd: Positive | None = None
    """Start each examinee at their true θ plus a normal error with this SD."""
    items: ItemIds = ()
    """Ids of the first items, in order."""
    random_items: Count | None = None
    """Draw this many first items at random."""

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        for names in (("theta", "file", "error_sd"), ("items", "random_items")):
            if len(stated := [name for name in names if getattr(self, name)]) > 1:
                raise SettingError(stated[1], f"does not go with {stated[0]}. State one of them.")
        return self

    @property
    def is_common(self) -> bool:
        """Whether everyone starts at the same θ."""
        return not (self.file or self.error_sd) and (self.theta is None or isinstance(self.theta, Constant))

    def identity(self, inputs: Inputs) -> dict[str, object]:
        return super().identity(inputs) | {"file": self.file and abilities_identity(inputs, self.file)}

    def check(self, test: Outline) -> None:
        test.rows(self.items, "start.items")
        if max(len(self.items), self.random_items or 0) > test.longest:
            raise SettingError("start", f"has more first items than the test's {test.longest}.")
        if self.file:
            self._listed(test, self.file)

    @staticmethod
    def _listed(test: Outline, file: str) -> np.ndarray:
        return abilities_of(test.inputs, file, test.population.ids, test.population.size, "start.file")

    def first_theta(
        self, test: Outline, truth: np.ndarray, person: np.ndarray, key: np.ndarray
    ) -> np.ndarray:
        """By cell and place, as `truth` is. `key` is a column by cell."""
        if self.file:
            return np.tile(self._listed(test, self.file)[person], (len(truth), 1))
        if self.error_sd:
            return truth + self.error_sd * Normal().draw(streams.uniform(key, person))
        if self.theta:
            return self.theta.draw(streams.uniform(key, person))
        return np.full(truth.shape, float(test.scoring.prior.build().mean))

    def install(self, rig: Rig) -> None:
        if self.items:
            rig.program.prepare.append(
                Step(_give_listed, rig.lanes, rig.test.rows(self.items, "start.items"))
            )
        if self.random_items:
            rig.program.pick.append(Step(_pick_at_random, rig.lanes, rig.groups, self.random_items))
