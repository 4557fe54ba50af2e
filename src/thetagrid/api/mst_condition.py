"""One MST condition of an experiment, for the commands that look at its panels."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from thetagrid.errors import InputError
from thetagrid.experiment.experiment import Experiment, describe
from thetagrid.experiment.loading import ExperimentLike, load_experiment
from thetagrid.mst.design import MstDesign


@contextmanager
def mst_condition(
    source: ExperimentLike, where: Mapping[str, Any] | None
) -> Iterator[tuple[MstDesign, Experiment]]:
    """From an experiment or its store. Errors raised within name the file and the condition."""
    if not isinstance(source, Mapping) and Path(source).is_dir():
        from thetagrid.api.stored import stored_experiment

        experiment = stored_experiment(str(source))
    else:
        experiment = load_experiment(source)
    number = experiment.number(where or {})
    condition = experiment.condition(number)
    if len(where or {}) < len(experiment.factors):
        message = "Showing %s. Choose another condition with --where."
        logging.getLogger("thetagrid").info(message, describe(condition.levels))
    with experiment.locate(number):
        if not isinstance(condition.design, MstDesign):
            raise InputError('this is not a multistage test. It needs kind = "mst".')
        condition.design.check(experiment.inputs, experiment.seed)
        yield condition.design, experiment
