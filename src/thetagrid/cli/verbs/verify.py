from typing import Annotated

import typer

import thetagrid
from thetagrid.cli.options import Format, FormatOption, StoreArgument, show


def command(
    store: StoreArgument,
    repair: Annotated[bool, typer.Option("--repair", help="Mark lost cells to be computed again.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Check that every done cell is present and intact."""
    damage = thetagrid.verify(store, repair=repair)
    if len(damage) or format is not Format.table:
        show(damage, format)
    if not damage["repaired"].all():
        raise typer.Exit(1)
