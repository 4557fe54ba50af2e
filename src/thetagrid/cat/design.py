"""The settings of a CAT condition, and the results that it gives."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from thetagrid.cat.content import CONTENT_RULES, Content
from thetagrid.cat.estimation import estimation_variables
from thetagrid.cat.exposure import EXPOSURE_RULES, Exposure
from thetagrid.cat.loop import compile_loop
from thetagrid.cat.output import CatOutput
from thetagrid.cat.rig import Outline, Rule
from thetagrid.cat.selection import SELECTION_RULES, MaxInformation, Selection
from thetagrid.cat.selection.information import ByTable, compile_search
from thetagrid.cat.simulator import BANK_USE, CatSimulator
from thetagrid.cat.start import Start
from thetagrid.cat.stopping import Stopping
from thetagrid.layout import RESERVED_NAMES, Layout, Variable
from thetagrid.simulation import recovery
from thetagrid.simulation.design import Design, Simulator
from thetagrid.simulation.inputs import Inputs
from thetagrid.simulation.settings import SettingError, chosen_by


class CatDesign(Design):
    start: Start = Start()
    selection: Annotated[Selection, chosen_by("rule", SELECTION_RULES, "max-info")] = MaxInformation()
    exposure: Annotated[Exposure, chosen_by("rule", EXPOSURE_RULES)] = Exposure()
    content: Annotated[Content, chosen_by("rule", CONTENT_RULES, "none")] = Content()
    stopping: Stopping
    output: CatOutput = CatOutput()

    @property
    def rules(self) -> tuple[Rule, ...]:
        """In the order in which they join the test."""
        return self.content, self.exposure, self.selection, self.start, self.stopping, self.output

    @property
    def notes(self) -> tuple[Variable, ...]:
        return estimation_variables(self.scoring) + tuple(v for rule in self.rules for v in rule.variables())

    @property
    def _by_merit_alone(self) -> bool:
        opens_freely = not (self.start.items or self.start.random_items)
        return isinstance(self.selection, ByTable) and self.exposure.rule == "none" and opens_freely

    @property
    def answers_decide(self) -> bool:
        """Whether simulated examinees who have answered alike are in the same state, which an EAP sums up."""
        return (
            self._by_merit_alone
            and self.start.is_common
            and self.scoring.steering == "eap"
            and not self.replays
        )

    def outline(self, inputs: Inputs, seed: int) -> Outline:
        bank, stopping = self.pools(inputs, seed).outline, self.stopping
        return Outline(
            inputs=inputs,
            bank=bank,
            population=self.population(inputs, seed),
            scoring=self.scoring,
            fewest=stopping.min_items,
            longest=min(stopping.max_items or len(bank), len(bank)),
            # Content minimums can keep a test going after it has reached its SE.
            se=None if self.content.rule == "priority" else stopping.se,
            fixed_length=len(stopping.reasons) == 2,
            by_merit_alone=self._by_merit_alone,
        )

    def check(self, inputs: Inputs, seed: int) -> None:
        test = self.outline(inputs, seed)
        self._check_combination()
        self.scoring.check(test.bank, test.longest)
        for rule in self.rules:
            rule.check(test)
        self.exposure.check_supply(test, self.content.items_needed(test))
        recorded = test.population.recorded
        if recorded is not None and (silent := (recorded < 0).all(axis=1)).any():
            person = test.population.persons[silent.argmax()]
            raise SettingError(
                "examinees.responses", f"person {person} answered nothing, so cannot be tested."
            )
        layout = self.layout(inputs, seed)
        names = [*RESERVED_NAMES, *layout.labels, *(variable.name for variable in layout.variables)]
        for name in (name for name in self.output.metrics if names.count(name) > 1):
            raise SettingError(f"output.metrics.{name}", "the results already use this name. Choose another.")

    def _check_combination(self) -> None:
        selection, exposure = self.selection.rule, self.exposure.rule
        if selection in ("a-stratified", "progressive") and self.stopping.max_items is None:
            raise SettingError("stopping.max_items", f"is required, because {selection} paces itself by it.")
        if selection == "fixed" and exposure != "none":
            raise SettingError(
                "exposure.rule", "makes no sense for a fixed form, which everyone takes whole."
            )
        if selection == "fixed" and (self.start.items or self.start.random_items):
            raise SettingError(
                "start", "first items make no sense for a fixed form. List them in selection.items."
            )
        if self.start.items and exposure in ("sympson-hetter", "eligibility"):
            raise SettingError("start.items", "are given to everyone, so no ceiling on exposure could hold.")

    def layout(self, inputs: Inputs, seed: int) -> Layout:
        test = self.outline(inputs, seed)
        labels = {
            "theta": test.population.theta_labels(self.output.bin_width),
            "item": np.array(test.bank.ids, dtype=object),
            "reason": np.array(self.stopping.reasons, dtype=object),
        }
        variables = [*recovery.SUMMARIES, *(recovery.PERSON_RESULTS if self.output.persons else ())]
        if self.output.lengths:
            labels["length"] = np.unique([*self.output.lengths, test.longest])
            variables = [variable._replace(dims=("length", *variable.dims)) for variable in variables]
        if self.output.persons:
            labels["person"] = test.population.persons
            variables.append(recovery.PERSON_THETA)
        return Layout((*variables, *BANK_USE, *self.notes, *self.pools(inputs, seed).variables), labels)

    def _seconds_per_examinee(self, test: Outline) -> float:
        per_item = (
            3e-8
            + self.selection.seconds_per_candidate * len(test.bank)
            + 1e-7 * (self.scoring.steering != "eap")
            + 1e-7 * (self.exposure.rule != "none")
        )
        return per_item * (test.longest if test.fixed_length else min(test.longest, 30))

    def seconds_per_cell(self, inputs: Inputs, seed: int) -> float:
        test = self.outline(inputs, seed)
        return self._seconds_per_examinee(test) * test.population.size

    def seconds_to_prepare(self, inputs: Inputs, seed: int) -> float:
        test = self.outline(inputs, seed)
        return (
            1e-3
            + 7e-6 * int(test.bank.categories.sum())
            + self._seconds_per_examinee(test) * self.exposure.examinees_to_tune
        )

    def bytes_to_simulate(self, inputs: Inputs, seed: int) -> float:
        per_person = 40.0 * len(self.output.lengths) + 8.0 * len(self.notes)
        return super().bytes_to_simulate(inputs, seed) + per_person * self.population(inputs, seed).size

    def compilers(self) -> list[Callable[[], None]]:
        searches = isinstance(self.selection, ByTable) and self.content.rule != "priority"
        return [compile_search] * searches + [compile_loop, *super().compilers()]

    def simulator(self, inputs: Inputs, seed: int) -> Simulator:
        return CatSimulator(self, inputs, seed)
