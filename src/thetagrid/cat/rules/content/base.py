"""What every content rule does: keep enemy items apart, and name a blueprint."""

from typing import Any, ClassVar

import numpy as np

from thetagrid.blueprint.requirements import Requirements, requirements_of
from thetagrid.blueprint.settings import AnyBlueprint
from thetagrid.cat.engine.batch import Batch, active, add, latest, remove
from thetagrid.cat.engine.builder import Groups, Promise, Rule, TestBuilder, TestSpec
from thetagrid.cat.rules.selection import Selection
from thetagrid.compiled import inline
from thetagrid.compiled.steps import Step
from thetagrid.irt.bank import Bank
from thetagrid.simulation.context import Context

BY_BLUEPRINT = "content.blueprint"


@inline
def _block_enemies(batch: Batch, starts: np.ndarray, enemies: np.ndarray) -> int:
    for person in active(batch):
        item = batch.items[person, latest(batch)]
        for enemy in enemies[starts[item] : starts[item + 1]]:
            add(batch.blocked[person], enemy)
            remove(batch.aside[person], enemy)
    return 0


class Content(Rule):
    """No balancing."""

    rule: str = "none"
    ignore_enemies: bool = False
    """Otherwise no test holds two items of which one lists the other in the bank's `enemies` column."""
    blueprint: AnyBlueprint | None = None
    """What `shadow` meets and `weighted-deviations` aims at. Other rules only check them."""
    follows_blueprint: ClassVar[bool] = False
    # Whether it is quickest with one test in progress.
    one_at_a_time: ClassVar[bool] = False

    def identity(self, context: Context) -> dict[str, Any]:
        return {key: value for key, value in super().identity(context).items() if key != "blueprint"}

    def requirements(self, context: Context, bank: Bank) -> Requirements:
        return requirements_of(self.blueprint, bank, context, BY_BLUEPRINT, not self.ignore_enemies)

    def longest(self, spec: TestSpec) -> int:
        return spec.longest

    def seconds_per_item(self, bank: Bank) -> float:
        """Roughly, for planning."""
        return 0.0

    def install_selection(self, builder: TestBuilder, selection: Selection) -> None:
        selection.install(builder)

    def promises(self, context: Context) -> Promise:
        return Promise.EVERYTHING

    def membership(self, bank: Bank) -> np.ndarray:
        """Whether each item is in each of the areas that the rule names."""
        return np.zeros((len(bank), 0), dtype=bool)

    def groups(self, bank: Bank, width: int) -> Groups:
        """The groups of items with one area come in the order of the areas."""
        of_item, areas = np.zeros(len(bank), np.int64), self.membership(bank)
        for inside in areas.T:
            of_item = np.unique(2 * of_item + ~inside, return_inverse=True)[1]
        return Groups(
            of_item.astype(np.uint32), np.zeros(width, np.int32), np.ones((width, of_item.max() + 1))
        )

    def overlaps(self, bank: Bank) -> bool:
        return bool((self.membership(bank).sum(axis=1) > 1).any())

    def items_needed(self, spec: TestSpec) -> dict[str, float]:
        """The fewest items that every test takes from each area."""
        return {}

    def install(self, builder: TestBuilder) -> None:
        if not self.ignore_enemies and "enemies" in builder.bank.labels:
            builder.blocks_unseen_items = True
            once = builder.bank.enemy_pairs()
            pairs = np.unique(np.vstack([once, once[:, ::-1]]), axis=0)
            starts = np.searchsorted(pairs[:, 0], np.arange(len(builder.bank) + 1))
            builder.program.responded.append(Step(_block_enemies, builder.batch, starts, pairs[:, 1].copy()))
