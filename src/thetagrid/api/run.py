"""Starting, resuming and extending a sweep."""

import logging
import shlex
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from thetagrid.api.stored import store_for, stored_experiment
from thetagrid.api.trust import allow_code
from thetagrid.errors import InputError
from thetagrid.experiment.experiment import Experiment
from thetagrid.experiment.loading import ExperimentLike, load_experiment
from thetagrid.runner.sweep import sweep
from thetagrid.store.snapshot import StoreLike

if TYPE_CHECKING:
    import xarray as xr

logger = logging.getLogger("thetagrid")


def _fill(
    experiment: Experiment, path: Path, workers: int | None, scheduler: str | None, progress: bool
) -> "xr.Dataset":
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("--workers takes a number from 1, and does not go with --scheduler.")
    started = time.monotonic()
    try:
        with store_for(experiment, path) as writer:
            computed = sweep(experiment, writer, workers, scheduler, progress)
    except KeyboardInterrupt:
        logger.warning(
            "Interrupted. To go on, run the same command, or: thetagrid resume %s", shlex.quote(str(path))
        )
        raise
    if computed:
        logger.info(
            "Computed %s cells in %.1f s. Results are in %s",
            f"{computed:,}",
            time.monotonic() - started,
            path,
        )
    else:
        logger.info("Nothing to compute: %s already has every cell.", path)
    from thetagrid.store.reading import open_store

    return open_store(path)


def run(
    experiment: ExperimentLike,
    store: StoreLike | None = None,
    *,
    replications: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> "xr.Dataset":
    """Compute the cells that the store lacks, and return its results.

    `experiment` is a TOML file, or a dict of the same shape. The store defaults to the file's name with
    `.zarr`. Without `workers` or `scheduler`, a small sweep runs in this process, others on all cores.
    """
    if store is None:
        if isinstance(experiment, Mapping):
            raise InputError("an experiment given as a dict needs a store: run(experiment, 'results.zarr').")
        store = Path(experiment).with_suffix(".zarr")
    return _fill(load_experiment(experiment, replications), Path(store), workers, scheduler, progress)


def resume(
    store: StoreLike,
    *,
    replications: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    trust: bool = False,
) -> "xr.Dataset":
    """As `run`, from the store alone. Asks before running code from it, unless `trust`."""
    return _fill(
        allow_code(stored_experiment(store, replications), trust), Path(store), workers, scheduler, progress
    )
