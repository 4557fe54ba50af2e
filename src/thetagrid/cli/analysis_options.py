"""Options that the analysis verbs share."""

from typing import Annotated

import typer

FilterOption = Annotated[
    list[str] | None,
    typer.Option("--where", metavar="F=V", help="Keep a level, a list (F=1,2) or a range (F=1..2). Repeats."),
]
ClusterOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Aggregate on Dask workers that can see the store."),
]


def names_option(flag: str, metavar: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeats.")
