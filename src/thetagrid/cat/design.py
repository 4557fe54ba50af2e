"""The settings of a CAT condition."""

from typing import Literal

import numpy as np

from thetagrid.cat.lanes import REASONS
from thetagrid.cat.simulator import CatSimulator
from thetagrid.layout import Layout, Variable
from thetagrid.simulation import recovery
from thetagrid.simulation.design import Design, Output, Simulator
from thetagrid.simulation.inputs import Inputs
from thetagrid.simulation.settings import Count, Positive, Settings


class Selection(Settings):
    rule: Literal["max-info"] = "max-info"


class Stopping(Settings):
    max_items: Count | None = None
    min_items: Count = 1
    se: Positive | None = None


class CatOutput(Output):
    lengths: tuple[Count, ...] = ()


class CatDesign(Design):
    selection: Selection = Selection()
    stopping: Stopping
    output: CatOutput = CatOutput()

    def longest(self, items: int) -> int:
        return min(self.stopping.max_items or items, items)

    def check(self, inputs: Inputs, seed: int) -> None:
        bank = self.pools(inputs, seed).outline
        self.scoring.check(bank, self.longest(len(bank)))

    def layout(self, inputs: Inputs, seed: int) -> Layout:
        bank, population = self.pools(inputs, seed).outline, self.population(inputs, seed)
        labels = {
            "theta": population.theta_labels(self.output.bin_width),
            "item": np.array(bank.ids, dtype=object),
            "reason": np.array(REASONS[:3], dtype=object),
        }
        variables = [*recovery.SUMMARIES, *(recovery.PERSON_RESULTS if self.output.persons else ())]
        if self.output.lengths:
            labels["length"] = np.unique([*self.output.lengths, self.longest(len(bank))])
            variables = [v._replace(dims=("length", *v.dims)) for v in variables]
        if self.output.persons:
            labels["person"] = population.persons
            variables.append(recovery.PERSON_THETA)
        variables += [
            Variable("stop_reason", "Share of tests that stopped for this reason", ("reason",)),
            Variable("exposure", "Share of examinees who were given this item", ("item",)),
            Variable("max_exposure", "Highest exposure of any item"),
            Variable("unused_items", "Share of the bank that nobody was given"),
            Variable("overlap", "Items that two examinees share, over the mean test length"),
        ]
        return Layout(tuple(variables), labels)

    def seconds_per_cell(self, inputs: Inputs, seed: int) -> float:
        pools = self.pools(inputs, seed)
        items_given = self.population(inputs, seed).size * self.longest(len(pools.outline))
        return 5e-8 * items_given + pools.varies * (pools.seconds_to_draw + 2e-5 * len(pools.outline))

    def simulator(self, inputs: Inputs, seed: int) -> Simulator:
        return CatSimulator(self, inputs, seed)
