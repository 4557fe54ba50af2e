from pathlib import Path
from typing import Annotated

import typer

import thetagrid
from thetagrid.cli.options import ExperimentArgument
from thetagrid.cli.run_options import ReplicationsOption, SchedulerOption, WorkersOption


def command(
    file: ExperimentArgument,
    store: Annotated[Path | None, typer.Option(help="Default: FILE with the ending .zarr.")] = None,
    replications: ReplicationsOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Compute the cells a store lacks: start, resume or extend."""
    thetagrid.run(file, store, replications=replications, workers=workers, scheduler=scheduler)
