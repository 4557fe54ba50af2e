"""The settings of an MST condition."""

import json
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from thetagrid.errors import InputError, some
from thetagrid.irt.bank import Bank
from thetagrid.layout import Layout, label_array, label_text
from thetagrid.mst import variables
from thetagrid.mst.assembly.request import Assembly
from thetagrid.mst.estimators import MstScoring
from thetagrid.mst.generator import AnyMstBank, PanelBank
from thetagrid.mst.matching import MOST_LISTED, open_slots
from thetagrid.mst.panels import Panels, Placement, build_panels, module_names, read_placement
from thetagrid.mst.routing import AnyRouting, MaxInformation, TargetShares
from thetagrid.mst.simulator import ABILITIES, MstSimulator
from thetagrid.mst.stages import stages_from_names
from thetagrid.mst.structure import Stages
from thetagrid.simulation import exposure, recovery
from thetagrid.simulation.design import Design, Simulator
from thetagrid.simulation.distributions import AnyDistribution, Normal
from thetagrid.simulation.examinees import ReplayedExaminees
from thetagrid.simulation.inputs import Inputs
from thetagrid.simulation.settings import SettingError, Settings, Theta

_Name = Annotated[
    str, BeforeValidator(lambda name: label_text(name) if isinstance(name, int | float) else name)
]
_Stage = Annotated[tuple[_Name, ...], Field(min_length=1)]


class Panel(Settings):
    """How the modules connect."""

    stages: Annotated[tuple[_Stage, ...], Field(min_length=1)] | None = None
    """A list for each stage, easiest first, of names from the bank's `module` column. Generated and assembled
    panels need none, nor do names such as S2H that tell their stage."""
    forbid: tuple[tuple[_Name, _Name], ...] = ()
    """Moves that are not allowed, such as `[["S2E", "S3H"]]`."""
    adjacent: bool = False
    """Forbid every move that skips a level of difficulty."""


class Reliability(Settings):
    """Choices for the reliability coefficients."""

    population: AnyDistribution = Normal()
    """What `method2` and `marginal` integrate over; N(0, 1) unless stated."""
    pass_mark: Theta | None = None
    """The lowest θ that passes. Adds classification accuracy and consistency."""
    retest: bool = False
    """Test everybody twice, for the correlation and the agreement of two sittings. Doubles the time."""


class MstDesign(Design):
    bank: AnyMstBank
    scoring: MstScoring = MstScoring()
    panel: Panel = Panel()
    assembly: Assembly | None = None
    """Assembles panels from the bank, in place of its `module` and `panel` columns."""
    routing: AnyRouting = MaxInformation()
    reliability: Reliability = Reliability()

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.assembly is not None and self.bank.varies:
            raise SettingError(
                "assembly", "is done once, so it does not go with a fresh bank in each replication."
            )
        if self.reliability.retest and self.replays:
            raise SettingError("reliability.retest", "needs simulated examinees; recorded ones answer once.")
        return self

    @property
    def knows_abilities(self) -> bool:
        """Recorded answers stand in for the truth in RMSE, but would flatter a reliability."""
        return not isinstance(self.examinees, ReplayedExaminees) or self.examinees.file is not None

    def placement(self, inputs: Inputs, seed: int) -> Placement:
        bank = self.pools(inputs, seed).outline
        if self.assembly is not None:
            return self.assembly.placement_in(bank, inputs)
        if not bank.labels.keys() & {"module", "panel"}:
            raise SettingError(
                "bank", 'has no module column. Add one, or an [assembly] table, or use generator = "panels".'
            )
        return inputs.remember(("placement", bank), lambda: read_placement(bank))

    def panels(self, inputs: Inputs, seed: int) -> Panels:
        bank = self.pools(inputs, seed).outline

        def build() -> Panels:
            placement = self.placement(inputs, seed)
            stages = self._stages(bank, placement)
            try:
                return build_panels(bank, placement, stages, self.panel.forbid, self.panel.adjacent)
            except InputError as error:
                raise SettingError("panel", str(error)) from None

        return inputs.remember(
            ("panels", bank, self.panel, json.dumps(self.assembly and self.assembly.stated())), build
        )

    def _stages(self, bank: Bank, placement: Placement) -> Stages:
        shape = self.assembly or (self.bank if isinstance(self.bank, PanelBank) else None)
        stages = self.panel.stages or (shape.structure if shape else stages_from_names(bank, placement))
        if stages is None:
            names = some(module_names(placement), MOST_LISTED)
            raise SettingError("panel.stages", f"is required, because the module names do not tell: {names}.")
        return stages

    def open_slots(self, inputs: Inputs, seed: int) -> np.ndarray | None:
        """For recorded answers: where each person can go, by person, panel and slot."""
        population, panels = self.population(inputs, seed), self.panels(inputs, seed)
        if (recorded := population.recorded) is None:
            return None
        key = ("open slots", self.examinees, panels)
        return inputs.remember(key, lambda: open_slots(panels, recorded, population.persons))

    def check(self, inputs: Inputs, seed: int) -> None:
        bank, panels = self.pools(inputs, seed).outline, self.panels(inputs, seed)
        self.routing.check(panels)
        used = inputs.remember(("items of", panels), lambda: bank.take(panels.rows))
        self.scoring.check(used, panels.longest)
        self.open_slots(inputs, seed)

    def layout(self, inputs: Inputs, seed: int) -> Layout:
        panels, population = self.panels(inputs, seed), self.population(inputs, seed)
        numbered = all(name.isdecimal() and str(int(name)) == name for name in panels.names)
        labels: dict[str, Any] = {
            "theta": population.theta_labels(self.output.bin_width),
            "item": np.array(self.pools(inputs, seed).outline.ids, dtype=object),
            "panel": label_array(map(int, panels.names) if numbered else panels.names),
            "route": label_array(panels.structure.route_names),
            "module": label_array(panels.structure.names),
            "next_module": label_array(panels.structure.names),
            "ability": ABILITIES,
            "coefficient": label_array(variables.METHODS),
        }
        stored = [
            *recovery.SUMMARIES,
            *exposure.VARIABLES,
            *variables.coefficient_variables(self.reliability.pass_mark is not None, self.reliability.retest),
            *variables.OTHERS,
            *self.pools(inputs, seed).variables,
        ]
        if self.output.persons:
            labels["person"] = population.persons
            stored += [recovery.PERSON_THETA, *recovery.PERSON_RESULTS, *variables.PERSON_PLACES]
        return Layout(tuple(stored), labels)

    def seconds_per_cell(self, inputs: Inputs, seed: int) -> float:
        per_answer = 2e-7 if {self.scoring.estimator, self.scoring.steering} & {"map", "ml", "wle"} else 3e-8
        tests = self.population(inputs, seed).size * (1 + self.reliability.retest)
        return per_answer * tests * self.panels(inputs, seed).longest

    def seconds_to_prepare(self, inputs: Inputs, seed: int) -> float:
        return 1e-4 * len(self.panels(inputs, seed).rows) + 0.1 * isinstance(self.routing, TargetShares)

    def bytes_to_simulate(self, inputs: Inputs, seed: int) -> float:
        stages = len(self.panels(inputs, seed).structure.stages)
        return (350.0 + 80 * stages) * self.population(inputs, seed).size

    def simulator(self, inputs: Inputs, seed: int) -> Simulator:
        return MstSimulator(self, inputs, seed)
