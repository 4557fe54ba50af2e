from typing import Annotated

import typer

import thetagrid
from thetagrid.cli.options import Format, FormatOption, StoreArgument, show

_FAILURES_SHOWN = 20


def command(
    store: StoreArgument,
    failed: Annotated[bool, typer.Option("--failed", help="List every failed cell instead.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Count a store's done, missing and failed cells."""
    table = thetagrid.status(store, failed=failed)
    show(table, format)
    if not failed and (count := table["failed"].item()):
        if format is Format.table:
            print()
            show(thetagrid.status(store, failed=True).head(_FAILURES_SHOWN), format)
        unlisted = "--failed lists them. " if count > _FAILURES_SHOWN or format is not Format.table else ""
        how = "thetagrid trace STORE --where FACTOR=LEVEL --replication N"
        typer.echo(f"{unlisted}To reproduce a failed cell: {how}", err=True)
