from pathlib import Path
from typing import Annotated

import typer

import thetagrid
from thetagrid.cli.options import ExperimentArgument, Format, FormatOption, WhereOption, parse_where, show


def command(
    file: ExperimentArgument,
    where: WhereOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="BANK", help="A new file for the bank, with panel and module columns."),
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Show an experiment's modules beside their information targets. FILE may also be a store."""
    show(thetagrid.assemble(file, parse_where(where), out=out), format)
