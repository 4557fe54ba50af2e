"""Validating an experiment, and estimating what it will cost."""

import time

import numpy as np
import pandas as pd

from thetagrid.experiment.experiment import Experiment
from thetagrid.experiment.loading import ExperimentLike, load_experiment

_CONDITIONS_TIMED = 6
_SECONDS_TIMED = 0.05
_SLOWEST_CELL_TIMED = 1.0


def _cpu_seconds(experiment: Experiment) -> float:
    """Each design's own guess, scaled by a short trial of a few conditions."""
    inputs, seed = experiment.inputs, experiment.seed
    guesses = np.array(
        [condition.design.seconds_per_cell(inputs, seed) for condition in experiment.conditions]
    )
    quick = np.flatnonzero(guesses < _SLOWEST_CELL_TIMED)
    guessed = measured = 0.0
    for number in quick[:: max(len(quick) // _CONDITIONS_TIMED, 1)][:_CONDITIONS_TIMED].tolist():
        cells = max(min(int(_SECONDS_TIMED / guesses[number]), experiment.replications), 1)
        with experiment.locate(number):
            simulator = experiment.condition(number).design.simulator(inputs, seed)
            simulator.simulate(range(1, 2))  # compiles
            start = time.process_time()
            simulator.simulate(range(2, 2 + cells))
        guessed, measured = guessed + cells * guesses[number], measured + time.process_time() - start
    return float(guesses.sum() * experiment.replications * (measured / guessed if measured else 1.0))


def check(experiment: ExperimentLike, *, replications: int | None = None) -> pd.DataFrame:
    """Validate every condition and input. One row gives the sweep's size, time and store size."""
    loaded = load_experiment(experiment, replications)
    cells = loaded.size * loaded.replications
    megabytes = cells * loaded.layout.bytes_per_cell / 1e6
    summary = {
        "factors": " × ".join(f"{factor.name} ({len(factor.labels)})" for factor in loaded.factors) or "none",
        "conditions": loaded.size,
        "replications": loaded.replications,
        "cells": cells,
        "cpu_seconds": float(f"{_cpu_seconds(loaded):.2g}"),
        "store_megabytes": float(f"{megabytes:.2g}"),
    }
    return pd.DataFrame([summary])
