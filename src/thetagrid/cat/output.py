"""What a CAT stores beyond the usual summaries."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from thetagrid.cat.custom.function import UserFunction, custom_step
from thetagrid.cat.custom.views import OF_TEST, Viewer, test_view, viewer
from thetagrid.cat.lanes import OCCUPIED, Lanes
from thetagrid.cat.rig import Outline, Rig, Rule
from thetagrid.layout import Variable
from thetagrid.simulation.design import Output
from thetagrid.simulation.settings import SORTED, Count, SettingError


def _measuring_with(metric: Callable[..., Any]) -> Callable[..., int]:
    def measure(lanes: Lanes, source: Viewer, note: np.ndarray) -> int:
        for lane in range(lanes.counts[OCCUPIED]):
            length: Any = np.int64(lanes.length[lane])
            note[lane] = metric(test_view(lanes, source, lane, length, lanes.true_theta[lane]))
        return 0

    return measure


class CatOutput(Output, Rule):
    lengths: Annotated[tuple[Count, ...], SORTED] = ()
    """Record the estimates at these test lengths too, along `length`. The longest test is always there."""
    metrics: dict[str, UserFunction] = Field(default_factory=dict)
    """Your own functions of (test), by name, such as { hit = "rules.py:hit" }. A cell stores their mean."""

    @model_validator(mode="after")
    def _plain_names(self) -> Self:
        for name in self.metrics:
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
                raise SettingError(
                    f"metrics.{name}", "a metric's name has only lower-case letters, digits and _."
                )
        return self

    def variables(self) -> tuple[Variable, ...]:
        return tuple(Variable(name, f"Mean of the user's {name}") for name in self.metrics)

    def check(self, test: Outline) -> None:
        if max(self.lengths, default=0) > test.longest:
            raise SettingError(
                "output.lengths", f"has {max(self.lengths)}, but no test is longer than {test.longest}."
            )
        for name, function in self.metrics.items():
            function.compiled(test.inputs, OF_TEST, f"output.metrics.{name}")

    def install(self, rig: Rig) -> None:
        for name, function in sorted(self.metrics.items()):
            metric = function.compiled(rig.test.inputs, OF_TEST, f"output.metrics.{name}")
            rig.program.finish.append(
                custom_step(_measuring_with, metric, rig.lanes, viewer(rig), rig.notes[name])
            )
