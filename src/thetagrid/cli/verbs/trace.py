from typing import Annotated

import typer

import thetagrid
from thetagrid.cli.options import (
    ExperimentArgument,
    Format,
    FormatOption,
    TrustOption,
    WhereOption,
    parse_where,
    show,
)


def command(
    file: ExperimentArgument,
    where: WhereOption = None,
    replication: Annotated[int, typer.Option(help="Counted from 1.")] = 1,
    trust: TrustOption = False,
    format: FormatOption = Format.table,
) -> None:
    """Show one cell, step by step. FILE may also be a store."""
    show(thetagrid.trace(file, parse_where(where), replication, trust=trust), format)
