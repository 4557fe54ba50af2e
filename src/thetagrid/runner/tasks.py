"""The work that a task does, in this process or on a worker."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from thetagrid.experiment.experiment import Experiment
from thetagrid.simulation.design import Simulator

SIMULATORS_KEPT = 48


class Piece(NamedTuple):
    condition: int
    replications: range  # counted from 1


class Outcome(NamedTuple):
    piece: Piece
    values: dict[str, np.ndarray]
    seconds: float


class Workshop:
    """An experiment with its most recently used conditions prepared."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self._simulator: Callable[[int], Simulator] = functools.lru_cache(SIMULATORS_KEPT)(self._prepare)

    def _prepare(self, condition: int) -> Simulator:
        design = self.experiment.condition(condition).design
        return design.simulator(self.experiment.inputs, self.experiment.seed)

    def compute(self, pieces: Sequence[Piece]) -> list[Outcome]:
        outcomes = []
        for piece in pieces:
            with self.experiment.locate(piece.condition):
                simulator = self._simulator(piece.condition)
                start = time.perf_counter()
                values = simulator.simulate(piece.replications)
            outcomes.append(Outcome(piece, values, time.perf_counter() - start))
        return outcomes
