from typing import Annotated

import typer

import thetagrid
from thetagrid.cli.options import ExperimentArgument, Format, FormatOption, WhereOption, parse_where, show


def command(
    file: ExperimentArgument,
    where: WhereOption = None,
    theta: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="True abilities. Default: -3 to 3.")
    ] = None,
    panel: Annotated[str | None, typer.Option(metavar="NAME", help="One panel, in place of all.")] = None,
    overall: Annotated[bool, typer.Option("--overall", help="One row for the whole population.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Give a multistage test's exact route probabilities, bias and SEM under number-correct scoring."""
    points = None if theta is None else theta.split(",")
    show(thetagrid.evaluate(file, parse_where(where), theta=points, panel=panel, overall=overall), format)
