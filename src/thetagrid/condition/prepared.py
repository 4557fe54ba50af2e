"""A condition's settings, bound to the experiment's files and seed. It is all that the runner needs."""

import functools
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

from thetagrid.attributes import Column
from thetagrid.blueprint.requirements import Requirements
from thetagrid.condition.design import MEASURING_TABLES, Design
from thetagrid.condition.simulator import Administrator, Simulator
from thetagrid.irt.bank import Bank
from thetagrid.layout import Layout
from thetagrid.metrics import FAMILIES
from thetagrid.metrics.family import Metrics, MetricSpec
from thetagrid.metrics.measurement import Measurement, may_use_up_responses
from thetagrid.simulation.context import Context
from thetagrid.simulation.custom.compiling import ESTIMATOR
from thetagrid.simulation.custom.records import attributes_digest
from thetagrid.simulation.departures.model import response_function
from thetagrid.simulation.departures.times import speeds
from thetagrid.simulation.examinees.people import Population
from thetagrid.simulation.examinees.sources import ReplayedExaminees
from thetagrid.simulation.pools.supply import Pools
from thetagrid.simulation.scene import Scene
from thetagrid.simulation.settings import SettingError


class PreparedCondition:
    """Each kind of test is a subclass. Nothing is read or built before it is needed."""

    settings: ClassVar[type[Design]]
    takes_bank_population = False  # in place of a default N(0, 1)

    def __init__(self, design: Design, context: Context) -> None:
        self.design, self.context = design, context

    @cached_property
    def pools(self) -> Pools:
        return self.design.pools(self.context)

    @cached_property
    def population(self) -> Population:
        examinees, bank, prior = self.design.examinees, self.pools.outline, self.design.scoring.prior.build()
        key = ("population", examinees, prior, bank if self.design.replays else None)
        population = self.context.cache.remember(key, lambda: examinees.population(self.context, bank, prior))
        truth = self.design.truth_in_test
        return truth.marking_people(population) if truth else population

    def identity(self) -> dict[str, Any]:
        """All that the administered tests depend on. How they are measured is in variables' definitions."""
        # Even an idle setting of a generator keys its random numbers, and an idle effect marks people.
        idle = (key for key in self.idle_settings() if not key.startswith(("bank.", "truth.")))
        identity = functools.reduce(Design.without, idle, self.design).identity(self.context)
        examinees = self.design.examinees
        if isinstance(examinees, ReplayedExaminees):
            identity["examinees"] = examinees.identity_with(self.context, self.pools.outline)
        identity = {table: value for table, value in identity.items() if table not in MEASURING_TABLES}
        return identity | ({"attributes read": read} if (read := self._attributes_read()) else {})

    def _attributes_read(self) -> str:
        """A digest of the files' columns that decide tests. The files' own identities leave them out."""
        design = self.design
        if not (names := design.attributes_read(self.context)):
            return ""
        return attributes_digest(names, self.design.bank.draw(self.context, 1), self.person_attributes)

    @property
    def fixes(self) -> frozenset[str]:
        """The fixes that changed this condition's numbers. Cells computed with another set are stale."""
        used_up = may_use_up_responses(self.population, self.longest)
        applies = {"used-up responses": used_up, "bank-population": self.takes_bank_population}
        fixes = self.design.fixes(self.context) | {name for name in applies if applies[name]}
        if calibration := self.design.calibration:
            fixes |= calibration.fixes_with(self.design.bank.draw(self.context, 1))
        if isinstance(examinees := self.design.examinees, ReplayedExaminees):
            fixes |= examinees.fixes_with(self.context, self.pools.outline)
        return frozenset(fixes)

    @property
    def is_random(self) -> bool:
        """False if every replication gives the same numbers."""
        functions = self.design.functions()
        draws = any(function.mentions(self.context, "random", "fixed_random") for function in functions)
        return not self.design.replays or self.pools.varies or draws or not self.draws_nothing

    @property
    def draws_nothing(self) -> bool:
        """Whether the test itself is known to use no random numbers."""
        return False

    @property
    def longest(self) -> int:
        """The most items that a test can have."""
        raise NotImplementedError

    @property
    def requirements(self) -> Callable[[Bank], Requirements] | None:
        """Those of its blueprint, if it has one."""
        return None

    @cached_property
    def person_attributes(self) -> Mapping[str, Column]:
        """As in the first replication."""
        if not self.population.describers:
            return {}
        return self.population.people(self.context.seed, self.pools.response_stream, range(1, 2)).attributes

    def idle_settings(self) -> dict[str, str]:
        """The stated settings that do nothing in this condition, by dotted key, each with the reason."""
        idle = self.design.idle() | self._idle_in_test()
        if self.population.discrete:
            idle["output.bin_width"] = "where examinees have a few levels of θ, which are reported one by one"
        if (calibration := self.design.calibration) and "3PL" not in self.pools.outline.models:
            idle["calibration.guessing_prior"] = f"for the {calibration.model or 'models of this bank'}"
        return {key: why for key, why in idle.items() if self.design.states(key)}

    def _idle_in_test(self) -> dict[str, str]:
        return {}

    def _idle_in_scoring(self) -> dict[str, str]:
        """If nothing but the estimators reads `[scoring]`."""
        scoring, functions = self.design.scoring, self.design.functions()
        if any(function.mentions(self.context, "nodes", "posterior") for function in functions):
            return {}
        used = {scoring.estimator, scoring.interim_estimator}
        serves = {"range": {"map", "ml", "wle"}, "grid": {"eap"}, "prior": {"eap", "map"}}
        if not self.population.knows_abilities:  # the reference is an EAP
            del serves["prior"]
        if scoring.personal_prior:  # it bounds their means
            del serves["range"]
        why = f"under {' and '.join(sorted(used))} scoring"
        return {f"scoring.{key}": why for key, served in serves.items() if not served & used}

    def check(self) -> None:
        """Read every input, and raise `InputError` for whatever would stop the simulation."""
        scene = self.scene()
        for name, effect in scene.truth.effects.items() if scene.truth else ():
            if effect.steps and effect.steps[0] > self.longest:
                raise SettingError(
                    f"truth.effects.{name}.steps", f"lies past the test's {self.longest} items."
                )
        if scene.truth:
            response_function(scene.truth, self.context, scene.bank, self.person_attributes)
        if scene.times:
            speeds(scene.people(range(1, 2)))
        if self.design.scoring.personal_prior:
            self.design.scoring.check_people(scene.people(range(1, 2)))
        if function := self.design.scoring.function:
            function.compiled(self.context, ESTIMATOR, "scoring.function", scene.bank, self.person_attributes)
        self.measurement.check()

    @cached_property
    def metric_spec(self) -> MetricSpec:
        design = self.design
        return MetricSpec(
            context=self.context,
            pools=self.pools,
            population=self.population,
            person_attributes=self.person_attributes,
            scoring=design.scoring,
            output=design.output,
            retest=design.retests,
            pass_mark=design.pass_mark,
            longest=self.longest,
            requirements=self.requirements,
            segments=design.output.segments,
            times=design.times,
            scale=design.reporting_scale,
            grid=lambda bank: design.scoring.nodes(bank, self.longest),
        )

    def own_metrics(self) -> list[Metrics]:
        """Those that only this kind of test has. They take the place of common ones with the same name."""
        return []

    @property
    def measurement(self) -> Measurement:
        spec = self.metric_spec
        return Measurement(spec, [*filter(None, (family(spec) for family in FAMILIES)), *self.own_metrics()])

    @property
    def layout(self) -> Layout:
        return self.measurement.layout

    def administrator(self, scene: Scene) -> Administrator:
        raise NotImplementedError

    def scene(self, replication: int = 1) -> Scene:
        departures = self.design.truth_in_test, self.design.times
        return Scene(self.context, self.pools, replication, self.population, self.longest, *departures)

    def simulator(self) -> Simulator:
        return Simulator(self.design, self.scene(), self.administrator, self.measurement)

    def seconds_per_cell(self) -> float:
        """A rough figure, for sizing the first tasks. It leaves out drawing the pool, and preparing."""
        return 3e-8 * self.longest * self.population.size

    def seconds_to_prepare(self) -> float:
        """Likewise, for what a simulator does once with each pool."""
        return 1e-3

    def untuned(self) -> PreparedCondition:
        """The same without rules that simulate many examinees before the first, to time the rest."""
        return self

    @cached_property
    def table_bytes(self) -> float:
        """Roughly the memory that preparing a simulator takes, whatever the number of examinees."""
        raise NotImplementedError

    @property
    def bytes_kept(self) -> float:
        """By a simulator that is prepared."""
        return max(self.pools.table_bytes, self.table_bytes / 3)

    def bytes_to_simulate(self) -> float:
        """And what the examinees of one cell add."""
        raise NotImplementedError
