"""Options that `run` and `resume` share."""

from typing import Annotated

import typer

ReplicationsOption = Annotated[
    int | None, typer.Option(metavar="N", help="In place of the experiment's number.")
]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", help="Local processes. Default: one per core.")
]
SchedulerOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Join this Dask scheduler.")]
