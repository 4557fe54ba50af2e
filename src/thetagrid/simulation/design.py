"""What the runner needs of any kind of test."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from thetagrid.layout import Layout
from thetagrid.simulation import recovery
from thetagrid.simulation.examinees import Population, ReplayedExaminees
from thetagrid.simulation.inputs import Inputs
from thetagrid.simulation.pools import PoolSettings
from thetagrid.simulation.scoring import Scoring
from thetagrid.simulation.settings import Positive, Settings

if TYPE_CHECKING:
    import pandas as pd

# Raise this in any release that changes a simulated number: stores of other numerics cannot be extended.
NUMERICS = 1


class Simulator(Protocol):
    """A condition, prepared once. Replications count from 1, and each depends on its number alone."""

    def simulate(self, replications: range) -> dict[str, np.ndarray]:
        """Every variable of the layout, by replication and then along its own dimensions."""

    def trace(self, replication: int) -> "pd.DataFrame":
        """One cell, step by step."""


class Output(Settings):
    persons: bool = False
    """Store each examinee's results too."""
    bin_width: Positive = 0.5
    """Of the bins of θ for a continuous population. The two end bins take in the tails."""


class Design(PoolSettings):
    """One condition's settings."""

    kind: str
    scoring: Scoring = Scoring()
    output: Output = Output()

    def population(self, inputs: Inputs, seed: int) -> Population:
        bank, prior = self.pools(inputs, seed).outline, self.scoring.prior.build()
        key = ("population", seed, self.examinees, prior, bank if self.replays else None)
        return inputs.remember(key, lambda: self.examinees.population(inputs, seed, bank, prior))

    @property
    def replays(self) -> bool:
        return isinstance(self.examinees, ReplayedExaminees)

    def identity(self, inputs: Inputs) -> dict[str, Any]:
        identity = super().identity(inputs)
        if isinstance(self.examinees, ReplayedExaminees):
            identity["examinees"] = self.examinees.identity_with(inputs, self.pools(inputs, 0).outline)
        return identity

    def check(self, inputs: Inputs, seed: int) -> None:
        """Read every input, and raise `InputError` for whatever would stop the simulation."""
        raise NotImplementedError

    def layout(self, inputs: Inputs, seed: int) -> Layout:
        raise NotImplementedError

    def seconds_per_cell(self, inputs: Inputs, seed: int) -> float:
        """A rough figure, for sizing the first tasks. It leaves out drawing the pool, and preparing."""
        raise NotImplementedError

    def seconds_to_prepare(self, inputs: Inputs, seed: int) -> float:
        """Likewise, for what a simulator does once with each pool."""
        raise NotImplementedError

    def bytes_to_simulate(self, inputs: Inputs, seed: int) -> float:
        """Roughly the memory that one cell takes while it is computed."""
        return 120.0 * self.population(inputs, seed).size

    def compilers(self) -> list[Callable[[], None]]:
        """Functions for another process, which compile what the test needs last, in the order of need."""
        return [recovery.compile_summaries]

    def simulator(self, inputs: Inputs, seed: int) -> Simulator:
        raise NotImplementedError
