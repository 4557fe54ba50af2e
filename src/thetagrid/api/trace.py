"""One cell, step by step."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from thetagrid.api.stored import stored_experiment
from thetagrid.api.trust import allow_code
from thetagrid.errors import InputError
from thetagrid.experiment.experiment import MOST_CELLS, describe
from thetagrid.experiment.loading import ExperimentLike, load_experiment

logger = logging.getLogger("thetagrid")


def trace(
    experiment: ExperimentLike,
    where: Mapping[str, Any] | None = None,
    replication: int = 1,
    *,
    trust: bool = False,
) -> pd.DataFrame:
    """Every step of every test in one cell, exactly as `run` simulates it.

    `experiment` may also be a store. A factor that `where` leaves out is at its first level.
    """
    if not 1 <= replication <= MOST_CELLS:
        raise InputError(
            f"replications count from 1 to {MOST_CELLS:,}, so there is no replication {replication}."
        )
    is_store = not isinstance(experiment, Mapping) and Path(experiment).is_dir()
    loaded = (
        allow_code(stored_experiment(str(experiment)), trust) if is_store else load_experiment(experiment)
    )
    number = loaded.number(where or {})
    condition = loaded.condition(number)
    if len(where or {}) < len(loaded.factors):
        logger.info("Tracing %s. Choose another condition with --where.", describe(condition.levels))
    with loaded.locate(number):
        condition.design.check(loaded.inputs, loaded.seed)
        return condition.design.simulator(loaded.inputs, loaded.seed).trace(replication)
